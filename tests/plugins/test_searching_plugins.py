"""A search lists plugins beside skills, and takes no name from a skill."""

import pytest

from canarchy_skills import Library, Settings
from canarchy_skills.library.offers import offered
from canarchy_skills.model.limits import Limits
from canarchy_skills.references.reference import parse
from tests.support import refused, skill_md
from tests.support.plugins import MANIFEST, MARKETPLACE, marketplace, plugin_files


def test_plugins_are_listed_without_visiting_their_sources(library, repo, host, new_host):
    other = new_host()
    source = {"source": "url", "url": f"{other.url}/far.git", "sha": "a" * 40}
    far = [{"name": f"far-{number}", "description": "Sails.", "source": source} for number in range(3000)]
    listing = marketplace({"name": "kit", "source": "./kit"}, {"name": "js", "source": {"source": "npm"}}, *far)
    commit = repo.commit({MARKETPLACE: listing, **plugin_files("kit", "kit"), **plugin_files("own", "own", skills=())})
    results = {result.name: result for result in library.search(provider=repo.url, limit=5000).results}
    assert (len(host.requests), other.requests) == (3, [])
    assert len(results) == 3003
    assert [name for name, result in results.items() if result.kind != "plugin"] == ["review"]
    assert results["review"].plugin == "kit"
    assert results["far-7"].pin == f"{repo.url}#{MARKETPLACE}/far-7/{'a' * 40}@{commit}"
    assert library.fetch(results["kit"].source_ref).pin == results["kit"].pin
    assert library.search("all about kit", provider=repo.url).results[0].name == "kit"


def test_counts_and_offers_are_about_skills(library, repo):
    repo.commit(plugin_files("kit", "kit"))
    library.add_provider("team", repo.url)
    assert library.refresh("team").skill_count == 1
    with library.session() as session:
        assert [offer.name for offer in offered(session, parse(repo.url))] == ["review"]
    assert library.fetch(repo.url).name == library.fetch(f"{repo.url}#kit").name == "review"


def test_a_name_means_the_plugin_only_if_no_skill_has_it(library, host, repo):
    other = host.repository("other")
    other.commit({"skills/shared/SKILL.md": skill_md("shared"), "skills/alias/SKILL.md": skill_md("different")})
    other.commit(plugin_files("alias", "plugins/alias", skills=()))
    files = (
        plugin_files("kit", "p/kit", skills=["kit"]) | plugin_files("only", "p/only") | plugin_files("shared", "p/s")
    )
    repo.commit(files)
    library.add_provider("team", repo.url)
    library.add_provider("other", other.url)
    for ref in ("kit", "team:kit", f"{repo.url}#kit", "shared", "other:alias"):
        assert library.fetch(ref).format == "agent-skill", ref
    for ref in ("only", "team:only", f"{repo.url}#only", "team:shared"):
        assert library.fetch(ref).format == "plugin", ref
    assert library.fetch("team", plugin="kit").format == "plugin"
    for result in library.search("kit", provider="team").results:
        assert library.fetch(result.source_ref).pin == result.pin


def test_a_broken_marketplace_or_manifest_spoils_no_skill(library, repo):
    repo.commit({MARKETPLACE: '{"plugins": [,]}', f"kit/{MANIFEST}": "{", "skills/x/SKILL.md": skill_md("x")})
    assert [result.name for result in library.search(provider=repo.url).results] == ["x"]
    assert MARKETPLACE in refused("SKILL_MANIFEST_INVALID", library.fetch, repo.url, plugin="x").message


@pytest.mark.parametrize("limit", ["catalog_bytes", "file_bytes", "source_skills"])
def test_a_missing_name_says_that_the_marketplace_is_past_a_limit(repo, limit):
    entries = [{"name": f"kit{number}", "source": "./kit"} for number in range(600)]
    repo.commit({MARKETPLACE: marketplace(*entries), "kit/agents/judge.md": skill_md("judge")})
    library = Library(Settings.load()._replace(limits=Limits(**{limit: 500})))
    library.add_provider("team", repo.url)
    for ref in (repo.url, f"{repo.url}#kit7", "team:kit7", "kit7"):
        error = refused("SKILL_NOT_FOUND", library.fetch, ref)
        assert f"{MARKETPLACE} is past a limit: {limit}" in error.message, ref
        assert f"raise `{limit}`" in error.hint, ref


def test_an_exported_provider_brings_its_plugins(library, repo, new_home, tmp_path):
    repo.commit({MARKETPLACE: marketplace({"name": "kit", "source": "./kit"}), **plugin_files("kit", "kit")})
    library.add_provider("team", repo.url)
    library.export_cache(tmp_path / "team.zip", providers=["team"])
    home = new_home()
    home.ok("cache", "import", tmp_path / "team.zip")
    assert home.ok("--offline", "fetch", "team:kit").data["sha256"] == repo.digest("kit")

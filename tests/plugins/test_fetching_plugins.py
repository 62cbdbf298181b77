"""A plugin has a pin and a digest, whether a manifest defines it, or a marketplace's entry, or both."""

import hashlib
import io
import json
import zipfile
from datetime import timedelta

import pytest

from canarchy_skills import Library, Settings
from canarchy_skills.library.fetch import Request, fetch_each
from canarchy_skills.references.reference import parse
from tests.support import Executable, Link, digest, read_files, refused, skill_md, write_files
from tests.support.plugins import ENTRY_FILE, HOOKS, MANIFEST, MARKETPLACE, marketplace, plugin_files
from tests.support.submodules import record_submodule


@pytest.fixture
def elsewhere(tmp_path_factory):
    """Makes a library with an empty cache."""
    return lambda **options: Library(Settings.load(cache_dir=tmp_path_factory.mktemp("cache"), **options))


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return data.getvalue()


@pytest.mark.parametrize(
    "place",
    [
        MARKETPLACE,
        ".agents/plugins/marketplace.json",
        ".github/plugin/marketplace.json",
        ".cursor-plugin/marketplace.json",
    ],
)
def test_a_listed_plugin_is_its_whole_folder(library, repo, elsewhere, place):
    listing = marketplace({"name": "kit", "source": "./plugins/kit", "category": "tools"})
    files = plugin_files("kit", "plugins/kit") | {"plugins/kit/bin/run": Executable("#!/bin/sh\n")}
    commit = repo.commit({place: listing, **files})
    fetched = library.fetch(repo.url, plugin="kit")
    assert (fetched.format, fetched.pin) == ("plugin", f"{repo.url}#{place}/kit@{commit}")
    assert fetched.sha256 == repo.digest("plugins/kit")
    assert elsewhere().fetch(fetched.pin).sha256 == fetched.sha256


@pytest.mark.parametrize("place", [MANIFEST, ".codex-plugin/plugin.json", ".github/plugin/plugin.json", "plugin.json"])
def test_a_manifest_is_enough(library, repo, elsewhere, place):
    manifest = {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "kit"}
    commit = repo.commit({f"a/b/{place}": json.dumps(manifest), "a/b/skills/x/SKILL.md": skill_md("x")})
    fetched = library.fetch(repo.url, plugin="kit")
    assert fetched.pin == f"{repo.url}#a/b/{place}@{commit}"
    assert elsewhere().fetch(fetched.pin).sha256 == repo.digest("a/b")


def test_another_tools_plugin_json_is_no_plugin(library, repo):
    repo.commit({"kit/plugin.json": '{"name": "kit", "type": "panel"}'})
    refused("SKILL_NOT_FOUND", library.fetch, repo.url, plugin="kit")


@pytest.mark.parametrize(
    "source",
    ["kit", "./plugins/kit/", {"source": "local", "path": "./plugins/kit"}, {"source": "url", "url": "./plugins/kit"}],
)
def test_each_way_to_name_a_folder(library, repo, source):
    listing = marketplace({"name": "kit", "source": source}, metadata={"pluginRoot": "./plugins"})
    repo.commit({MARKETPLACE: "\ufeff" + listing, **plugin_files("kit", "plugins/kit")})
    assert library.fetch(repo.url, plugin="Kit@market").sha256 == repo.digest("plugins/kit")


def test_entries_that_share_the_root_have_only_their_own_skills(library, repo):
    skills = {f"skills/{name}/SKILL.md": skill_md(name) for name in ("pdf", "art")}
    docs = {"name": "docs", "source": "./", "strict": False, "skills": ["./skills/pdf", "./skills/gone"]}
    hooked = {**docs, "name": "hooked", "hooks": HOOKS}
    repo.commit({MARKETPLACE: marketplace(docs, hooked), "run.sh": "true\n", **skills})
    fetched = library.fetch(repo.url, plugin="docs")
    entry = (
        '{\n  "name": "docs",\n  "skills": [\n    "./skills/pdf",\n    "./skills/gone"\n  ],\n  "strict": false\n}\n'
    )
    assert fetched.sha256 == digest({ENTRY_FILE: entry, "skills/pdf/SKILL.md": skill_md("pdf")})
    assert set(read_files(library.fetch(repo.url, plugin="hooked").path)) == {
        *(ENTRY_FILE, MARKETPLACE, "run.sh", "skills/pdf/SKILL.md")
    }


def test_a_link_to_a_shared_skill_is_followed(library, repo):
    files = plugin_files("kit", "kit") | {
        "shared/SKILL.md": skill_md("shared"),
        "kit/skills/shared": Link("../../shared"),
    }
    repo.commit(files)
    assert library.show(repo.url, plugin="kit").metadata["skills"] == ["review", "shared"]


def test_a_folder_that_is_also_a_skill_still_means_the_skill(library, repo):
    commit = repo.commit({"kit/SKILL.md": skill_md("kit"), **plugin_files("kit", "kit", skills=())})
    for ref in (repo.url, f"{repo.url}#kit", f"{repo.url}#./kit@{commit}"):
        assert library.fetch(ref).format == "agent-skill"
    assert library.show(repo.url, plugin="kit", rev=commit).metadata["skills"] == ["kit"]


def test_a_skill_at_a_path_of_a_plugins_form_is_still_the_skill(library, repo):
    repo.commit({f"{MARKETPLACE}/kit/SKILL.md": skill_md("kit")})
    assert library.fetch(f"{repo.url}#{MARKETPLACE}/kit").format == "agent-skill"


@pytest.mark.parametrize("kind", ["github", "url", "git-subdir"])
def test_a_remote_entry_gives_the_listed_commit(library, home, host, repo, elsewhere, kind):
    remote = host.repository("other/kit")
    folder = "tools/kit" if kind == "git-subdir" else ""
    listed = remote.commit(plugin_files("kit", folder))
    remote.commit(plugin_files("kit", folder, version="2"))
    home.instead_of("https://github.com/other/kit", remote.url.removesuffix(".git"))
    address = {"repo": "other/kit"} if kind == "github" else {"url": remote.url, "path": folder}
    source = {"source": kind, **address, "ref": "main", "sha": listed}
    commit = repo.commit({MARKETPLACE: marketplace({"name": "kit", "source": source})})
    shown = library.show(repo.url, plugin="kit")
    assert shown.pin == f"{repo.url}#{MARKETPLACE}/kit/{listed}@{commit}"
    assert shown.metadata["revision"] == listed
    assert shown.sha256 == elsewhere().fetch(shown.pin).sha256 == remote.digest(folder or ".", listed)
    altered = shown.pin.replace(listed, remote.git("rev-parse", "HEAD"))
    refused("SKILL_INTEGRITY_MISMATCH", library.fetch, altered)


def test_the_pin_of_an_entry_that_follows_a_branch_stays_put(library, host, repo, elsewhere):
    remote = host.repository("other/kit")
    remote.commit({"skills/x/SKILL.md": skill_md("x")})
    entry = {"name": "kit", "source": {"source": "url", "url": remote.url}, "hooks": HOOKS}
    repo.commit({MARKETPLACE: marketplace(entry)})
    first = library.fetch(repo.url, plugin="kit")
    assert json.loads(first.read(ENTRY_FILE)) == {"name": "kit", "hooks": HOOKS}
    remote.commit({"skills/y/SKILL.md": skill_md("y")})
    assert elsewhere().fetch(first.pin).sha256 == first.sha256
    assert library.fetch(repo.url, plugin="kit").sha256 != first.sha256


def test_an_archive_is_checked_against_its_entry(library, host, repo, elsewhere):
    host.files["/kit"] = data = zipped(plugin_files("kit", "kit-1.0"))
    source = {"source": "archive", "url": f"{host.url}/kit", "sha256": hashlib.sha256(data).hexdigest().upper()}
    repo.commit({MARKETPLACE: marketplace({"name": "kit", "source": source})})
    fetched = library.fetch(repo.url, plugin="kit")
    assert fetched.sha256 == elsewhere().fetch(fetched.pin).sha256 == digest(plugin_files("kit"))
    host.files["/kit"] = zipped(plugin_files("kit", version="2"))
    refused("SKILL_INTEGRITY_MISMATCH", elsewhere().fetch, repo.url, plugin="kit")
    refused("SKILL_INTEGRITY_MISMATCH", elsewhere().fetch, fetched.pin)


def test_a_faulty_entry_is_a_clear_error_and_spoils_no_other(library, host, repo, tmp_path):
    local = host.repository("private")
    local.commit(plugin_files("private"))
    sources = [
        ({"source": "npm", "package": "kit"}, "SKILL_FETCH_FAILED", "npm package"),
        ({"source": "command", "command": f"touch {tmp_path}/ran"}, "SKILL_FETCH_FAILED", "Nothing was run"),
        ({"source": "url", "url": local.path.as_uri()}, "SKILL_UNSAFE", "on this machine"),
        ({"source": "url", "url": str(local.path)}, "SKILL_UNSAFE", "on this machine"),
        ({"source": "archive", "url": f"{tmp_path}/a.zip"}, "SKILL_UNSAFE", "on this machine"),
        ("../private", "SKILL_UNSAFE", "leaves its source"),
        ("./missing", "SKILL_NOT_FOUND", "no such folder"),
        ({"source": "url", "url": local.url, "sha": "abc"}, "SKILL_MANIFEST_INVALID", "full commit id"),
        ({"source": "url", "url": 7}, "SKILL_MANIFEST_INVALID", "not text"),
        ({"source": "github"}, "SKILL_MANIFEST_INVALID", "no valid address"),
        ({"source": "archive", "url": "kit.zip"}, "SKILL_MANIFEST_INVALID", "no valid address"),
        (None, "SKILL_MANIFEST_INVALID", "known kind"),
    ]
    entries = [{"name": f"p{number}", "source": source} for number, (source, _, _) in enumerate(sources)]
    listing = marketplace(*entries, 7, {"name": "kit", "source": "./kit"})
    repo.commit({MARKETPLACE: listing, **plugin_files("kit", "kit")})
    for entry, (_, code, words) in zip(entries, sources, strict=True):
        assert words in refused(code, library.fetch, repo.url, plugin=entry["name"]).message
    assert not (tmp_path / "ran").exists()
    assert library.fetch(repo.url, plugin="kit").name == "kit"


def test_a_renamed_plugin_is_named_in_the_hint(library, repo):
    repo.commit({MARKETPLACE: marketplace(renames={"old": "new"})})
    assert "--plugin new" in refused("SKILL_NOT_FOUND", library.fetch, repo.url, plugin="old").hint


def test_hidden_text_in_an_agent_is_refused(library, repo):
    repo.commit(plugin_files("kit") | {"agents/judge.md": "Judge.\U000e0041\U000e0042\n"})
    assert "agents/judge.md" in refused("SKILL_UNSAFE", library.fetch, repo.url, plugin="kit").message


@pytest.mark.parametrize("in_folder", [False, True])
def test_plugins_are_exported_and_outlive_a_prune(library, host, repo, elsewhere, tmp_path, in_folder):
    remote = host.repository("other/kit")
    remote.commit(plugin_files("far"))
    host.files["/a.zip"] = zipped(plugin_files("packed"))
    listing = marketplace(
        {"name": "near", "source": "./", "skills": "./skills/x"},
        {"name": "far", "source": {"source": "url", "url": remote.url}, "hooks": HOOKS},
        {"name": "packed", "source": {"source": "archive", "url": f"{host.url}/a.zip"}},
    )
    files = {MARKETPLACE: listing, "skills/x/SKILL.md": skill_md("x"), **plugin_files("own", "own")}
    repo.commit(files)
    write_files(tmp_path / "market", files)
    source = str(tmp_path / "market") if in_folder else repo.url
    plugins = [library.fetch(source, plugin=name) for name in ("near", "far", "packed", "own")]
    library.prune_cache(timedelta(days=1))
    host.requests.clear()
    Library(Settings.load(offline=True)).export_cache(tmp_path / "all.zip")
    other = elsewhere(offline=True)
    other.import_cache(tmp_path / "all.zip")
    assert [other.fetch(plugin.pin).sha256 for plugin in plugins] == [plugin.sha256 for plugin in plugins]
    assert host.requests == []


@pytest.mark.parametrize("folder", ["", "market/"])
@pytest.mark.parametrize("form", ["{url}#{file}", "{page}/-/raw/main/{file}", "{path}/{file}"])
def test_a_marketplaces_file_stands_for_its_folder(library, repo, form, folder):
    file = folder + MARKETPLACE
    repo.commit({file: marketplace({"name": "kit", "source": "./a"}), **plugin_files("kit", f"{folder}a")})
    ref = form.format(url=repo.url, page=repo.url.removesuffix(".git"), path=repo.path, file=file)
    assert library.fetch(ref, plugin="kit").sha256 == repo.digest(f"{folder}a")
    assert {result.name for result in library.search(provider=ref).results} == {"kit", "review"}


def test_a_plugin_that_the_marketplace_does_not_list_has_its_name(library, repo):
    listing = {MARKETPLACE: marketplace({"name": "kit", "source": "./plugins/kit"})}
    repo.commit(listing | plugin_files("kit", "plugins/kit") | plugin_files("draft", "plugins/draft"))
    assert library.fetch(f"{repo.url}#draft").sha256 == repo.digest("plugins/draft")
    assert "has no skill" in refused("SKILL_NOT_FOUND", library.fetch, f"{repo.url}#drift").message


@pytest.mark.parametrize("kind", ["url", "npm"])
def test_a_plugin_that_cannot_be_had_does_not_take_its_marketplace_with_it(library, repo, refusing_url, kind):
    lost = {"name": "lost", "source": {"source": kind, "url": f"{refusing_url}/lost.git"}}
    repo.commit({MARKETPLACE: marketplace(lost, {"name": "kit", "source": "./kit"}), **plugin_files("kit", "kit")})
    with library.session() as session:
        error, fetched = fetch_each(session, [Request(parse(repo.url, plugin=name)) for name in ("lost", "kit")])
    assert (error.code, error.detail["plugin"]) == ("SKILL_FETCH_FAILED", "lost")
    assert fetched.sha256 == repo.digest("kit")


@pytest.mark.parametrize("inside", ["", "plugins/kit"])
def test_a_plugin_in_a_submodule_is_a_remote_one(library, host, repo, elsewhere, tmp_path, inside):
    inner = host.repository("team/inner")
    recorded = inner.commit(plugin_files("kit", inside))
    inner.commit(plugin_files("kit", inside, skills=["later"]))
    repo.commit({MARKETPLACE: marketplace({"name": "kit", "source": f"./curated/{inside}"})})
    commit = record_submodule(repo, "curated", "../inner.git", recorded)

    fetched = library.fetch(repo.url, plugin="kit")
    assert fetched.pin == f"{repo.url}#{MARKETPLACE}/kit/{recorded}@{commit}"
    assert fetched.sha256 == inner.digest(inside or ".", recorded)
    assert fetched.origin.source.address == inner.url
    assert elsewhere().fetch(fetched.pin).sha256 == fetched.sha256
    refused("SKILL_INTEGRITY_MISMATCH", library.fetch, fetched.pin.replace(recorded, inner.git("rev-parse", "HEAD")))

    library.export_cache(tmp_path / "kit.zip", [fetched.pin])
    far = elsewhere(offline=True)
    far.import_cache(tmp_path / "kit.zip")
    assert far.fetch(fetched.pin).sha256 == fetched.sha256


def test_a_marketplace_of_remote_plugins_is_not_called_empty(library, repo, warnings):
    repo.commit({MARKETPLACE: marketplace({"name": "kit", "source": {"source": "github", "repo": "team/kit"}})})
    library.add_provider("team", repo.url)
    assert warnings == []


def test_an_address_in_place_of_a_folder_is_refused_without_its_password(library, repo):
    repo.commit({MARKETPLACE: marketplace({"name": "kit", "source": "https://ana:hunter2@git.test/kit.git"})})
    error = refused("SKILL_MANIFEST_INVALID", library.fetch, repo.url, plugin="kit")
    assert "has an address in place of a folder" in error.message
    assert "hunter2" not in error.message

"""Adding, removing and refreshing providers."""

import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from canarchy_skills import Library
from tests.library.samples import skills
from tests.support import Link, Response, refused, skill_md, write_files
from tests.support.work import assert_linear, count_calls

CONFIG = ".config/canarchy-skills/config.toml"


@pytest.fixture
def github(home, host):
    home.instead_of("https://github.com/", f"{host.url}/")
    return host


def test_a_preset_answers_to_its_name_and_is_otherwise_left_alone(library, github, warnings):
    github.repository("anthropics/skills").commit(skills("pdf"))
    states = {one.name: one.active for one in library.providers()}
    assert states == {"starter": True, "github": False, "anthropic": False, "openai": False, "pygpt": False}
    assert (library.search("pdf").count, library.refresh().providers) == (0, [])
    hints = [*warnings[-2:], refused("SKILL_NOT_FOUND", library.fetch, "pdf").hint]
    assert all("`skills provider add OWNER/REPO`" in hint for hint in hints)
    assert github.requests == []

    fetched = library.fetch("anthropic:pdf")
    assert (fetched.publisher, fetched.version) == ("anthropics", fetched.revision[:12])
    library.add_provider("anthropic")
    assert Library().fetch("pdf").pin == fetched.pin
    assert library.remove_provider("anthropic").registered
    refused("SKILL_NOT_FOUND", Library().fetch, "pdf")


def test_canarchys_config_names_the_github_provider(home, github):
    commit = github.repository("team/skills").commit(skills("pdf"))
    config = '[skills.providers.github]\nrepo = "team/skills"\nauto_refresh = false\n'
    write_files(home.path, {".canarchy/config.toml": config})
    assert "skills cache refresh" in refused("SKILL_CACHE_MISS", Library().fetch, "github:pdf").hint
    assert github.requests == []
    Library().refresh()
    assert Library().fetch("pdf").pin == f"github:team/skills#skills/pdf@{commit}"
    Library().remove_provider("github")
    refused("SKILL_NOT_FOUND", Library().fetch, "pdf")


@pytest.mark.parametrize(
    ("name", "source", "code"),
    [
        ("team", "{host}/missing.git", "SKILL_FETCH_FAILED"),
        ("team", "{repo}@nope", "SKILL_REVISION_NOT_FOUND"),
        ("team", "{repo}#nope", "SKILL_NOT_FOUND"),
        ("team", "./missing", "SKILL_NOT_FOUND"),
        ("team", "word", "INVALID_ARGUMENTS"),
        ("team", "", "SKILL_PROVIDER_NOT_FOUND"),
        ("starter", "{repo}", "INVALID_ARGUMENTS"),
        ("a.b", "{repo}", "INVALID_ARGUMENTS"),
    ],
)
def test_a_provider_that_cannot_be_read_is_not_recorded(library, host, repo, name, source, code):
    repo.commit(skills("pdf"))
    refused(code, library.add_provider, name, source.format(host=host.url, repo=repo.url))
    assert not library.settings.config_file.exists()


def test_a_name_in_use_is_not_pointed_elsewhere(library, host, repo):
    repo.commit(skills("pdf"))
    repo.tag("v1")
    library.add_provider("team", repo.url)
    refused("SKILL_CONFLICT", library.add_provider, "Team", f"{host.url}/other.git")
    assert library.add_provider("team", repo.url, rev="v1").rev == "v1"


def test_a_disabled_provider_keeps_its_name_and_a_preset_gives_it_up(home, repo):
    repo.commit(skills("pdf"))
    write_files(home.path, {CONFIG: '[providers.team]\nsource = "a/b"\nenabled = false\n'})
    refused("SKILL_CONFLICT", Library().add_provider, "team", repo.url)
    assert Library().add_provider("github", repo.url).source_ref == repo.url


@pytest.mark.parametrize("fields", ['source = "ftp://u:pl4nted@x/y"', 'source = "word"', 'source = "a/b"\nrev = "a b"'])
def test_a_provider_that_is_not_valid_stops_nothing_else_and_can_be_removed(home, fields):
    write_files(home.path, {CONFIG: f"[providers.team]\n{fields}\n"})
    library = Library()
    assert "skills provider remove team" in refused("SKILL_CONFIG_INVALID", library.fetch, "team:pdf").hint
    assert (library.prune_cache().kept, library.list_cache().count) == (0, 0)
    team = library.providers()[-1]
    assert (team.name, team.registered, team.kind, team.source_ref) == ("team", False, "invalid", "")
    library.remove_provider("team")
    assert "team" not in Library().settings.providers


def test_a_provider_that_another_thread_adds_is_not_lost(library, repo):
    repo.commit(skills("pdf"))
    with ThreadPoolExecutor() as threads, library.session():
        library.add_provider("mine", repo.url)
        threads.submit(library.add_provider, "theirs", repo.url).result()
    assert list(library.settings.providers)[-2:] == ["mine", "theirs"]


@pytest.mark.parametrize("source", ["{url}", "{path}", "./all.zip"])
def test_a_provider_of_one_folder_reaches_nothing_outside_it(library, repo, source):
    files = {**skills("a", under="pub"), **skills("b", under="priv"), "SKILL.md": skill_md("top")}
    repo.commit(files)
    with zipfile.ZipFile("all.zip", "w") as archive:
        for path, text in files.items():
            archive.writestr(f"pub/{path}", text)  # A wrapper with the folder's name.
    source = source.format(url=repo.url, path=repo.path)
    library.add_provider("team", f"{source}#pub")
    library.fetch(f"{source}#priv/b")
    for word in ("b", ".b", "priv/b", "./priv", "priv/b/SKILL.md", "pub/priv/b", "C:/x"):
        refused("SKILL_NOT_FOUND", library.fetch, f"team:{word}")
    assert {library.fetch(f"team:{word}").name for word in ("a", "./a", "pub/a", "pub/a/SKILL.md", ".")} == {"a"}


def test_the_work_to_look_up_a_name_grows_with_the_number_of_its_copies(library, repo, offline):
    def calls_for(size):
        repo.commit({f"{number}/SKILL.md": skill_md("pdf", f"Copy {number}.") for number in range(size)})
        library.add_provider(f"team{size}", repo.url)
        error, calls = count_calls(refused, "SKILL_AMBIGUOUS", offline().fetch, f"team{size}:pdf")
        assert len(error.detail["choices"]) == size
        return calls

    assert_linear(calls_for)


def test_a_login_in_an_address_is_used_and_never_kept(home, new_host, library, warnings):
    host = new_host(password="pl4nted")
    repo = host.repository()
    repo.commit(skills("pdf"))
    url = repo.url.replace("//", "//me:pl4nted@")
    results = [library.add_provider("team", url), library.fetch(f"{url}#pdf"), library.refresh(url)]
    results += [library.search(provider=url), library.export_cache(home.path / "x.zip", providers=[url])]
    assert "pl4nted" not in repr([results, warnings])
    assert not [path for path in home.path.rglob("*") if path.is_file() and b"pl4nted" in path.read_bytes()]


def test_a_refresh_downloads_and_parses_only_what_changed(library, host, repo):
    repo.commit({**skills("same", "edited", "grown", "gone"), "link": Link("skills")})
    library.refresh(repo.url)  # So that imports are not counted below.
    # Parsing these two is most of the work, so the count of calls tells whether either is parsed again.
    metadata = {f"key{number}": "value" for number in range(3_000)}
    repo.commit({f"skills/{name}/SKILL.md": skill_md(name, metadata=metadata) for name in ("same", "grown")})
    _, calls_at_first = count_calls(library.add_provider, "team", repo.url)
    host.requests.clear()
    [same] = library.refresh().providers
    assert (len(host.requests), same.added, same.changed, same.removed) == (1, [], [], [])

    edited = skill_md("edited", "Newer.")
    repo.commit({"skills/edited/SKILL.md": edited, "skills/grown/more": "1", "skills/gone": None})
    host.requests.clear()
    refresh, calls = count_calls(library.refresh)
    [news] = refresh.providers
    assert (news.added, news.changed, news.removed) == ([], ["edited", "grown"], ["gone"])
    assert calls < calls_at_first / 3
    wants = [line.split()[-1] for line in host.requests[-1].body.decode().splitlines() if "want " in line]
    assert (len(host.requests), wants) == (3, [repo.git("rev-parse", "HEAD:skills/edited/SKILL.md")])


def test_a_refresh_of_a_bare_source_says_what_is_new_since_the_last(library, repo):
    repo.commit(skills("pdf"))
    assert [library.refresh(repo.url).providers[0].added for _ in range(2)] == [["pdf"], []]


@pytest.mark.parametrize("failing", [1, 2, 3])
def test_a_failed_refresh_keeps_the_old_index_and_stops_no_other(library, host, new_host, repo, failing):
    other = new_host().repository()
    old = repo.commit(skills("pdf"))
    other.commit(skills("one"))
    library.add_provider("team", repo.url)
    library.add_provider("other", other.url)
    repo.commit(skills("docx"))
    other.commit(skills("two"))
    host.requests.clear()
    host.intercept = lambda request, answer: Response(404) if len(host.requests) >= failing else answer()

    result = library.refresh()
    assert (result.provider, [one.added for one in result.providers]) == (None, [["two"]])
    assert [fault.code for fault in result.faults] == ["SKILL_FETCH_FAILED"]
    assert [(one.name, one.revision) for one in library.search(provider="team").results] == [("pdf", old)]


def test_a_catalogs_entry_has_no_pin_until_it_is_fetched(library, host, repo):
    commit = repo.commit(skills("pdf", "docx"))
    host.files["/all.json"] = json.dumps([{"name": "pdf", "description": "Reads.", "url": repo.url}]).encode()
    library.add_provider("shop", f"{host.url}/all.json")
    [result] = library.search(provider="shop").results
    assert (result.source_ref, result.revision, result.pin) == ("shop:pdf", None, None)
    assert library.fetch("shop:pdf").pin == f"{repo.url}#skills/pdf@{commit}"


def test_a_remote_catalog_may_not_name_a_local_folder(library, home, host):
    folder = write_files(home.cwd / "pdf", {"SKILL.md": skill_md("pdf")})
    host.files["/all.json"] = json.dumps([{"name": "pdf", "description": "Reads.", "url": str(folder)}]).encode()
    refused("SKILL_UNSAFE", library.fetch, f"{host.url}/all.json#pdf")


def test_only_the_default_catalog_has_a_stand_in(offline, host, warnings):
    assert offline().search(provider="pygpt").count
    assert "bundled catalog" in warnings[0]
    refused("SKILL_CACHE_MISS", offline().search, provider=f"{host.url}/all.json")


def test_a_refresh_does_not_download_an_unused_plugin_manifest_again(library, host, repo):
    manifests = {f"kit/.{agent}-plugin/plugin.json": f'{{"name": "kit-{agent}"}}' for agent in ("claude", "codex")}
    marketplace = '{"name": "team", "plugins": [{"name": "kit", "source": "./kit"}]}'
    unlisted = {"other/.claude-plugin/plugin.json": '{"name": "other"}'}
    repo.commit({**skills("pdf"), **manifests, **unlisted, ".claude-plugin/marketplace.json": marketplace})
    library.add_provider("team", repo.url)
    repo.commit({"skills/pdf/SKILL.md": skill_md("pdf", "Newer.")})
    host.requests.clear()
    library.refresh()
    assert host.requests[-1].body.count(b"want ") == 1

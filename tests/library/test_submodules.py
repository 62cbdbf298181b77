"""A skill that is a submodule, or is inside one."""

import pytest

from canarchy_skills import Code
from canarchy_skills.library.locate import locate
from canarchy_skills.references.reference import parse
from tests.support import Link, refused, skill_md
from tests.support.server import Response
from tests.support.submodules import record_submodule


@pytest.fixture
def inner(host):
    inner = host.repository("team/inner")
    inner.commit({"skills/pdf/SKILL.md": skill_md("pdf"), "skills/docx/SKILL.md": skill_md("docx")})
    return inner


def head(repository):
    return repository.git("rev-parse", "HEAD")


@pytest.mark.parametrize("url", ["{inner}", "../inner.git", "./../../team/inner.git/"])
def test_the_pin_names_the_submodules_source_at_the_recorded_commit(library, offline, repo, inner, url):
    pin = f"{inner.url}#skills/pdf@{head(inner)}"
    digest = inner.digest("skills/pdf")
    record_submodule(repo, "vendor/lib", url.format(inner=inner.url), head(inner))
    commit = repo.commit({"skills/linked": Link("../vendor/lib/skills/pdf")})
    inner.commit({"skills/pdf/later.md": "Later.\n"})
    for place in ("vendor/lib/skills/pdf", "vendor/lib/pdf", "vendor/lib/skills/pdf/SKILL.md", "skills/linked"):
        for machine in (library, offline()):
            fetched = machine.fetch(f"{repo.url}#{place}@{commit}")
            assert (fetched.pin, fetched.sha256) == (pin, digest)


def test_submodules_nest_as_deep_as_the_limit(library, host):
    deepest = previous = host.repository("team/0")
    deepest.commit({"SKILL.md": skill_md("pdf")})
    for level in range(1, 10):
        outer = host.repository(f"team/{level}")
        record_submodule(outer, "s", f"../{level - 1}.git", head(previous))
        previous = outer
    assert library.fetch(f"{host.url}/team/8.git#{'s/' * 8}").pin == f"{deepest.url}#.@{head(deepest)}"
    refused(Code.LIMIT_EXCEEDED, library.fetch, f"{previous.url}#{'s/' * 9}")


@pytest.mark.parametrize(("path", "own"), [("vendor/lib", []), ("skills/lib", ["notes"])])
def test_submodules_that_are_there_for_their_skills_are_searched(home, host, repo, inner, path, own):
    repo.commit({f"skills/{name}/SKILL.md": skill_md(name) for name in own})
    record_submodule(repo, "skills/gone", f"{host.url}/gone.git", "1" * 40)
    record_submodule(repo, path, inner.url, head(inner))
    assert home.ok("fetch", f"{repo.url}#pdf").data["pin"] == f"{inner.url}#skills/pdf@{head(inner)}"
    added = home.ok("add", repo.url, "--all", "--agent", "claude")
    assert {folder.name for folder in home.cwd.glob(".claude/skills/[a-z]*")} == {"docx", "pdf", *own}
    assert any("skills/gone is left out" in warning for warning in added.warnings)
    assert f"{repo.url}#{path}/skills/pdf" in (home.cwd / "skills.toml").read_text()


@pytest.mark.parametrize(("name", "path"), [("team/engine", "libs/one"), ("team/my-skills", ".claude/skills/theirs")])
def test_libraries_and_a_repositorys_own_tools_are_not_contacted(home, host, inner, name, path):
    outer = host.repository(name)
    record_submodule(outer, path, inner.url, head(inner))
    home.fails("SKILL_NOT_FOUND", "fetch", f"{outer.url}#pdf")
    home.fails("SKILL_NOT_FOUND", "add", outer.url, "--all")
    assert all(request.path.startswith(f"/{name}") for request in host.requests)


def test_a_provider_offers_only_the_skills_that_it_can_fetch_by_name(home, repo, inner):
    repo.commit({"skills/notes/SKILL.md": skill_md("notes")})
    record_submodule(repo, "skills/lib", inner.url, head(inner))
    home.ok("provider", "add", "team", repo.url)
    assert [row["name"] for row in home.ok("add", "team", "--list").data["results"]] == ["notes"]


def test_a_name_that_is_not_found_points_to_the_other_submodules(library, repo, inner):
    repo.commit({"skills/notes/SKILL.md": skill_md("notes")})
    record_submodule(repo, "vendor/lib", inner.url, head(inner))
    offered = f"{repo.url}#vendor/lib/pdf"
    assert offered in refused(Code.NOT_FOUND, library.fetch, f"{repo.url}#pdf").hint
    assert library.fetch(offered).name == "pdf"


def test_a_skills_name_wins_over_a_submodules(library, repo, inner):
    repo.commit({"skills/pdf/SKILL.md": skill_md("pdf")})
    record_submodule(repo, "pdf", inner.url, head(inner))
    assert library.fetch(f"{repo.url}#pdf").source_ref == repo.url


@pytest.mark.parametrize(
    "url", ["{path}", "file://{path}", "~/inner", "team/inner", "ext::true", "../../../x/inner", "{url}#skills/docx"]
)
def test_a_remote_repository_names_only_remote_repositories(library, repo, inner, url):
    record_submodule(repo, "lib", url.format(path=inner.path, url=inner.url), head(inner))
    refused(Code.UNSAFE, library.fetch, f"{repo.url}#lib/skills/pdf")


def test_a_local_repository_may_name_its_neighbour(library, repo, inner):
    record_submodule(repo, "lib", "../inner", head(inner))
    assert library.fetch(f"{repo.path}#lib/skills/pdf@main").source_ref == str(inner.path)


def test_a_typed_login_stays_with_its_origin(library, host, new_host, repo, inner):
    other = new_host(password="s3cret")
    elsewhere = other.serve("team/inner", inner.path)
    record_submodule(repo, "near", "../inner.git", head(inner))
    record_submodule(repo, "far", elsewhere.url, head(inner))
    host.password = "s3cret"
    url = repo.url.replace("://", "://me:s3cret@")
    refused(Code.AUTH_FAILED, library.fetch, f"{url}#far/skills/pdf")
    assert other.requests
    assert not any("Authorization" in request.headers for request in other.requests)
    assert library.fetch(f"{url}#near/skills/pdf").source_ref == inner.url


@pytest.mark.parametrize("options", [[], ["--bare"], ["--origin", "upstream"]])
@pytest.mark.parametrize("remote", ["url", "path"])
def test_a_relative_address_in_a_clone_counts_from_its_remote(library, tmp_path, repo, inner, remote, options):
    record_submodule(repo, "lib", "../inner.git" if remote == "url" else "../inner", head(inner))
    repo.git("clone", *options, str(getattr(repo, remote)), str(tmp_path / "clone"))
    assert library.fetch(f"{tmp_path}/clone#lib/skills/pdf@main").source_ref == str(getattr(inner, remote))


def test_the_login_in_a_clones_remote_serves_its_submodule_and_is_not_in_the_pin(library, host, repo, inner):
    record_submodule(repo, "lib", "../inner.git", head(inner))
    repo.git("remote", "add", "origin", repo.url.replace("://", "://me:s3cret@"))
    host.password = "s3cret"
    assert library.fetch(f"{repo.path}#lib/skills/pdf@main").pin == f"{inner.url}#skills/pdf@{head(inner)}"


def test_a_submodule_that_fails_is_no_outage_of_its_superproject(library, host, repo, inner):
    repo.commit({"skills/notes/SKILL.md": skill_md("notes")})
    record_submodule(repo, "vendor/lib", inner.url, head(inner))
    host.intercept = lambda request, answer: Response(400) if "/inner" in request.path else answer()
    with library.session() as session:
        refused(Code.FETCH_FAILED, locate, session, parse(f"{repo.url}#vendor/lib/skills/pdf"))
        assert library.fetch(f"{repo.url}#skills/notes").name == "notes"

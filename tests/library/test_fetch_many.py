"""`fetch` of several references, and `--to` over an older copy."""

import random

import pytest

from canarchy_skills import Code, Library, Settings, SkillError
from canarchy_skills.library import fetch
from canarchy_skills.library.fetch import Request
from canarchy_skills.library.locate import locate
from canarchy_skills.references.reference import parse
from tests.support import Executable, everything, make_writable, read_files, refused, skill_md, write_files


@pytest.fixture
def repo(host):
    repo = host.repository()
    repo.commit({f"{name}/SKILL.md": skill_md(name) for name in "abc"} | {"a/old/x.md": "X", "a/same.md": "Same"})
    return repo


def test_several_come_in_order_with_the_requests_of_one(home, new_home, host, repo):
    new_home().ok("fetch", f"{repo.url}#a")
    for_one = len(host.requests)
    refs = [f"{repo.url}#{name}" for name in "cabc"]
    skills = home.ok("fetch", *refs, "--to", "vendor").data["skills"]
    assert len(host.requests) == 2 * for_one
    assert [skill["copied_to"] for skill in skills] == [str(home.cwd / "vendor" / name) for name in "cabc"]
    assert read_files(home.cwd / "vendor/a") == repo.files("a")
    assert home.run("fetch", *refs, "--rev", "main", "--print", "name").stdout == "c\na\nb\nc\n"
    home.fails("INVALID_ARGUMENTS", "fetch", *refs, "--sha256", repo.digest("a"))


def test_nothing_is_copied_if_one_folder_is_taken_or_wanted_twice(home, repo, library):
    write_files(home.cwd, {"vendor/b/mine.md": "Mine"})
    before = everything(home.cwd)
    refused(Code.CONFLICT, library.fetch_many, [f"{repo.url}#a", f"{repo.url}#b"], to="vendor")
    repo.tag("old")
    repo.commit({"a/new.md": "New"})
    refused(Code.CONFLICT, library.fetch_many, [f"{repo.url}#a", f"{repo.url}#a@old"], to="vendor")
    assert everything(home.cwd) == before


def test_to_replaces_an_unedited_copy_of_another_revision(home, repo, library):
    old = library.fetch(f"{repo.url}#a", to="copy")
    repo.git("rm", "-r", "a/old")
    repo.commit({"a/old": Executable(b"now a file"), "a/SKILL.md": skill_md("a", body="New.\n")})
    library.fetch(f"{repo.url}#a", to="copy")
    assert read_files(home.cwd / "copy") == repo.files("a")
    library.fetch(old.pin, to="copy")
    assert read_files(home.cwd / "copy") == repo.files("a", old.revision)


def test_to_knows_its_own_copy_after_the_cache_is_emptied(home, repo, library):
    library.fetch(f"{repo.url}#a", to="copy")
    library.prune_cache(everything=True)
    repo.commit({"a/SKILL.md": skill_md("a", body="New.\n")})
    refused(Code.CONFLICT, library.fetch, f"{repo.url}#b", to="copy")
    library.fetch(f"{repo.url}#a", to="copy")
    assert read_files(home.cwd / "copy") == repo.files("a")


@pytest.mark.parametrize("edit", ["changed", "added", "deleted", "mode", "another skill"])
def test_to_replaces_nothing_of_the_users(home, repo, library, edit):
    copy = library.fetch(f"{repo.url}#{'b' if edit == 'another skill' else 'a'}", to="copy").copied_to
    if edit == "deleted":
        (copy / "same.md").unlink()
    write_files(copy, {"changed": {"same.md": "Mine"}, "added": {"mine.md": ""}}.get(edit, {}))
    if edit == "mode":
        (copy / "same.md").chmod(0o755)
    repo.commit({"a/SKILL.md": skill_md("a", body="New.\n")})
    before = everything(copy)
    refused(Code.CONFLICT, library.fetch, f"{repo.url}#a", to="copy")
    assert everything(copy) == before


def test_to_never_replaces_the_source_itself(repo, library):
    write_files(repo.path, {"a/same.md": "Not committed"})
    library.fetch(f"{repo.path}#a")
    refused(Code.CONFLICT, library.fetch, f"{repo.path}#a@main", to=repo.path / "a")


def fetch_each(library, refs):
    with library.session() as session:
        results = fetch.fetch_each(session, [Request(parse(ref)) for ref in refs])
    return [result.code if isinstance(result, SkillError) else result.name for result in results]


def test_each_request_has_its_own_result_and_all_share_one_download(library, host, repo):
    repo.commit({"hidden/SKILL.md": skill_md("hidden", body="\U000e0041\U000e0042\U000e0043\n"), "none/x.md": ""})
    refs = [f"{repo.url}#./{name}" for name in ("a", "hidden", "b", "missing", "c")]
    assert fetch_each(library, refs) == ["a", Code.UNSAFE, "b", Code.NOT_FOUND, "c"]
    assert sum(b"command=fetch" in request.body for request in host.requests) == 2  # The trees, and then the files.


def test_a_commit_that_is_gone_fails_only_its_own_request(library, repo):
    commit = repo.git("rev-parse", "HEAD").strip()
    refs = [f"{repo.url}#a@{'1' * 40}", f"{repo.url}#b@{commit}"]
    assert fetch_each(library, refs) == [Code.REVISION_NOT_FOUND, "b"]


def test_offline_only_what_the_cache_lacks_is_a_miss(library, offline, repo):
    first = library.fetch(f"{repo.url}#a")
    make_writable(first.path)
    write_files(first.path, {"same.md": "Damaged"})
    assert fetch_each(offline(), [f"{repo.url}#b@{first.revision}", first.pin]) == [Code.CACHE_MISS, "a"]


def test_a_skill_past_a_limit_does_not_fail_those_downloaded_with_it(home, repo):
    repo.commit({f"a/{number}.bin": random.Random(number).randbytes(200_000) for number in range(30)})
    settings = Settings.load()
    library = Library(settings._replace(limits=settings.limits._replace(skill_bytes=300_000, file_bytes=300_000)))
    assert fetch_each(library, [f"{repo.url}#{name}" for name in "abc"]) == [Code.LIMIT_EXCEEDED, "b", "c"]


def test_files_that_come_along_with_a_lookup_are_bounded_as_one_skill(home, repo):
    settings = Settings.load()
    repo.commit({"big/SKILL.md": skill_md("big"), **{f"big/{number}": str(number) * 900 for number in range(9)}})
    library = Library(settings._replace(limits=settings.limits._replace(skill_bytes=3000, file_bytes=1000)))
    with library.session() as session:
        refused(Code.LIMIT_EXCEEDED, locate, session, parse(f"{repo.url}#big"), prefetch=True)

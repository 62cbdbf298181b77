"""Pins, names, the network, and copies."""

import os

import pytest

from tests.library.samples import moved, skills
from tests.support import Executable, Response, canarchy_manifest, digest, read_files, refused, skill_md, write_files

PDF = {"SKILL.md": skill_md("pdf"), "scripts/run.sh": Executable("echo\n")}


@pytest.mark.parametrize("options", [{}, {"filters": False, "protocol": 0}], ids=["filtered", "old host"])
def test_an_old_pin_gives_the_old_bytes_and_then_needs_no_network(library, new_host, options):
    host = new_host(**options)
    repo = host.repository()
    repo.commit(moved(PDF, "skills/pdf"))
    pin = library.fetch(f"{repo.url}#pdf").pin
    repo.commit({"skills/pdf/SKILL.md": skill_md("pdf", "Newer.")})
    library.prune_cache(everything=True)

    cold = library.fetch(pin)
    host.requests.clear()
    warm = library.fetch(pin)
    assert (cold.is_cached, warm.is_cached, host.requests) == (False, True, [])
    assert cold.sha256 == digest(read_files(warm.path)) == digest(PDF)
    assert not any(path.stat().st_mode & 0o222 for path in (warm.path, *warm.path.rglob("*")))


def test_a_cold_fetch_by_path_takes_three_requests_and_no_other_skill(library, host, repo):
    repo.commit({**moved(PDF, "skills/pdf"), **skills("big"), "skills/big/data": os.urandom(100_000)})
    library.fetch(f"{repo.url}#skills/pdf")
    assert len(host.requests) == 3
    assert sum(request.sent for request in host.requests) < 5_000


def test_a_branch_is_asked_for_each_time_and_is_never_stale(library, offline, host, repo, warnings):
    repo.commit(skills("pdf"))
    library.fetch(f"{repo.url}#pdf@main")
    newer = repo.commit({"skills/pdf/more": ""})
    assert library.fetch(f"{repo.url}#pdf@main").revision == newer

    host.intercept = lambda request, answer: Response(404)
    refused("SKILL_FETCH_FAILED", library.fetch, f"{repo.url}#pdf@main")
    host.requests.clear()
    assert offline().fetch(f"{repo.url}#pdf@main").revision == newer
    assert warnings == [f"Offline: using {repo.url} as it was last seen, at {newer[:12]}."]
    refused("SKILL_CACHE_MISS", offline().fetch, f"{repo.url}#pdf@other")
    assert host.requests == []


def test_a_providers_skill_means_its_last_refresh(library, offline, host, repo):
    first = repo.commit(skills("pdf", "docx"))
    library.add_provider("team", repo.url)
    second = repo.commit({"skills/pdf/more": ""})
    host.requests.clear()
    assert (library.fetch("team:pdf").revision, host.requests) == (first, [])
    assert offline().fetch("docx").revision == first
    assert library.fetch("team:pdf@main").revision == second
    assert library.fetch("team:pdf").revision == first
    library.refresh()
    assert library.fetch("PDF").revision == second


@pytest.mark.parametrize("address", ["url", "uri", "path"])
def test_is_cached_says_that_nothing_new_was_needed(library, repo, address):
    repo.commit(moved(PDF, "skills/pdf"))
    source = {"url": repo.url, "uri": repo.path.as_uri(), "path": repo.path}[address]
    assert [library.fetch(f"{source}#pdf").is_cached for _ in range(2)] == [False, True]


def test_a_broken_skill_gives_its_own_error_offline_too(library, offline, repo):
    commit = repo.commit({"bad/SKILL.md": "No frontmatter.", "bad/more": ""})
    for reader in (library, offline()):
        refused("SKILL_MANIFEST_INVALID", reader.fetch, f"{repo.url}#bad@{commit}")


def test_a_folders_pin_outlives_an_edit_only_in_the_cache(library, home):
    write_files(home.cwd / "pdf", PDF)
    pin = library.fetch("./pdf").pin
    assert pin == f"{home.cwd / 'pdf'}#.@sha256:{digest(PDF)}"
    write_files(home.cwd / "pdf", {"more": ""})
    assert library.fetch("./pdf").sha256 == digest({**PDF, "more": ""})
    assert library.fetch(pin).sha256 == digest(PDF)
    library.prune_cache(everything=True)
    refused("SKILL_INTEGRITY_MISMATCH", library.fetch, pin)


@pytest.mark.parametrize(
    ("word", "folder"),
    [
        ("My Notes", "skills/jot"),
        ("my-notes", "skills/jot"),
        ("JOT", "skills/jot"),
        ("skills/jot/", "skills/jot"),
        ("skills/jot/SKILL.md", "skills/jot"),
        ("deep", "deep/er/one"),
        ("tests/sample", "tests/sample"),
        ("b", "shared/b.skill.yaml"),
        ("shared/b.skill.yaml", "shared/b.skill.yaml"),
    ],
)
def test_a_skill_is_found_by_name_folder_or_file(library, repo, word, folder):
    shared = {f"shared/{name}.md": "# Steps\n" for name in "ab"}
    for name in "ab":
        shared[f"shared/{name}.skill.yaml"] = canarchy_manifest(name, "shared", entry={"path": f"shared/{name}.md"})
    others = {**skills("one", under="deep/er"), **skills("sample", under="tests")}
    commit = repo.commit({"skills/jot/SKILL.md": skill_md("My Notes"), **others, **shared})
    assert library.fetch(repo.url, skill=word).pin == f"{repo.url}#{folder}@{commit}"


@pytest.mark.parametrize(
    ("word", "hint"), [("skills/nope/x", "search"), ("skils/pdf", "Did you mean skills?"), ("skills/pdff", "mean pdf?")]
)
def test_a_wrong_path_is_named_in_full_with_the_nearest_folder(library, repo, word, hint):
    repo.commit(skills("pdf"))
    error = refused("SKILL_NOT_FOUND", library.fetch, f"{repo.url}#{word}")
    assert error.message.endswith(f"no skill at {word}.")
    assert hint in error.hint


def test_a_source_needs_a_name_only_when_it_has_several_skills(library, repo):
    repo.commit({"README.md": ""})
    refused("SKILL_NOT_FOUND", library.fetch, repo.url)
    repo.commit({**skills("pdf"), **skills("pdf", under="copy")})
    assert library.fetch(repo.url).package.subpath == "skills/pdf"
    repo.commit(skills("docx"))
    choices = refused("SKILL_AMBIGUOUS", library.fetch, repo.url).detail["choices"]
    assert sorted(library.fetch(choice).name for choice in choices) == ["docx", "pdf"]


def test_among_differing_copies_the_one_under_skills_wins_with_a_warning(library, repo, warnings):
    repo.commit({**skills("pdf"), "a/pdf/SKILL.md": skill_md("pdf", "Another.")})
    assert library.fetch(f"{repo.url}#pdf").package.subpath == "skills/pdf"
    assert warnings == [f"{repo.url} has differing copies of pdf. Using skills/pdf, not a/pdf."]


@pytest.mark.parametrize("provider", ["team", "github"])
def test_each_choice_and_each_search_result_fetches_its_own_copy(library, repo, provider):
    folders = ["pdf", "x/pdf", "x@y/#1", ".hidden/pdf"]
    odd = {f"odd/{number}/SKILL.md": skill_md(name) for number, name in enumerate([".net", "a/b", "a@b", "a:b"])}
    repo.commit({**{f"{folder}/SKILL.md": skill_md("pdf", f"In {folder}.") for folder in folders}, **odd})
    library.add_provider(provider, repo.url)
    choices = refused("SKILL_AMBIGUOUS", library.fetch, f"{provider}:pdf").detail["choices"]
    assert sorted(library.fetch(choice).package.subpath for choice in choices) == sorted(folders)
    results = library.search(provider=provider).results
    assert len(results) == 8
    assert [library.fetch(result.source_ref).pin for result in results] == [result.pin for result in results]


def test_a_name_in_two_providers_is_ambiguous_unless_one_is_the_default(library, offline, host, monkeypatch):
    for name in ("one", "two"):
        repo = host.repository(name)
        repo.commit(skills("pdf"))
        library.add_provider(name, repo.url)
    assert refused("SKILL_AMBIGUOUS", library.fetch, "pdf").detail["choices"] == ["one:pdf", "two:pdf"]
    monkeypatch.setenv("CANARCHY_SKILLS_DEFAULT_PROVIDER", "two")
    assert [offline().fetch(name).provider for name in ("pdf", "skill-author")] == ["two", "starter"]


def test_a_provider_of_one_folder_finds_no_name_outside_it(library, repo):
    repo.commit({**skills("pdf", under="approved"), **skills("draft", under="drafts")})
    library.add_provider("team", f"{repo.url}#approved")
    assert library.fetch("team:pdf").package.subpath == "approved/pdf"
    refused("SKILL_NOT_FOUND", library.fetch, "team:draft")


@pytest.mark.parametrize(
    ("ref", "code", "hint"),
    [("team/skills@pdf", "SKILL_REVISION_NOT_FOUND", "team/skills:pdf"), ("my/pdf", "SKILL_FETCH_FAILED", "./my/pdf")],
)
def test_a_habit_from_elsewhere_gets_the_right_spelling(library, home, host, repo, ref, code, hint):
    repo.commit(skills("pdf"))
    write_files(home.cwd / "my/pdf", PDF)
    home.instead_of("https://github.com/", f"{host.url}/")
    assert hint in refused(code, library.fetch, ref).hint


def test_a_wrong_sha256_delivers_nothing_whether_cached_or_not(library, home):
    write_files(home.cwd / "pdf", PDF)
    refused("SKILL_INTEGRITY_MISMATCH", library.fetch, "./pdf", sha256="0" * 64, to="out")
    assert library.list_cache().skills == []
    pin = library.fetch("./pdf", sha256=f"SHA256:{digest(PDF).upper()}").pin
    error = refused("SKILL_INTEGRITY_MISMATCH", library.fetch, pin, sha256="0" * 64, to="out")
    assert error.detail == {"expected": "0" * 64, "actual": digest(PDF)}
    assert not (home.cwd / "out").exists()


@pytest.mark.parametrize("there", [None, {}, PDF, {"SKILL.md": PDF["SKILL.md"]}], ids=["new", "empty", "same", "part"])
def test_to_makes_a_writable_copy(library, home, there):
    write_files(home.cwd / "pdf", PDF)
    out = home.cwd / "vendor/out"
    if there is not None:
        write_files(out, there)
    assert library.fetch("./pdf", to="vendor/out").copied_to == out
    assert digest(read_files(out)) == digest(PDF)
    assert all(path.stat().st_mode & 0o200 for path in out.rglob("*"))
    assert os.listdir(out.parent) == ["out"]


@pytest.mark.parametrize("there", [{"mine": "1"}, {**PDF, "SKILL.md": "Edited."}, {**PDF, "scripts/run.sh": "echo\n"}])
def test_to_leaves_a_folder_with_other_files_alone(library, home, there):
    write_files(home.cwd, {**moved(PDF, "pdf"), **moved(there, "out")})
    refused("SKILL_CONFLICT", library.fetch, "./pdf", to="out")
    assert digest(read_files(home.cwd / "out")) == digest(there)


@pytest.mark.parametrize("hidden", ["\U000e0041", "\u202e"])
def test_hidden_text_is_refused_until_allowed_and_again_afterwards(library, repo, hidden):
    repo.commit({"SKILL.md": skill_md("pdf", body=f"One.\nTwo{hidden}.\n")})
    assert refused("SKILL_UNSAFE", library.fetch, repo.url).detail == {"path": "SKILL.md", "line": 6}
    pin = library.fetch(repo.url, allow_hidden_text=True).pin
    refused("SKILL_UNSAFE", library.show, pin)


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ({"compatibility": {"python": "<3"}}, "needs python <3"),
        ({"compatibility": {"platforms": ["plan9"]}}, "declares the platforms plan9"),
        ({"deprecation": {"replacement": "newer"}}, "Use newer instead."),
    ],
)
def test_a_skill_that_may_not_suit_warns_even_from_the_cache(library, home, warnings, overrides, warning):
    write_files(home.cwd / "a", {"a.skill.yaml": canarchy_manifest("a", ".", **overrides), "SKILL.md": "# Steps\n"})
    library.fetch(library.fetch("./a").pin)
    assert [warning in text for text in warnings] == [True, True]


@pytest.mark.parametrize("path", ["../../CACHEDIR.TAG", "{cache}/CACHEDIR.TAG", "./SKILL.md", "references", "zz", ""])
def test_only_a_listed_file_can_be_read(library, cache, path):
    refused("SKILL_NOT_FOUND", library.fetch("skill-author").read, path.format(cache=cache))


def test_a_path_may_count_from_the_skills_folder(library, repo):
    commit = repo.commit({"skills/office/pdf/SKILL.md": skill_md("pdf")})
    assert library.fetch(repo.url, skill="office/pdf").pin == f"{repo.url}#skills/office/pdf@{commit}"
    refused("SKILL_NOT_FOUND", library.fetch, f"{repo.url}#./office/pdf")


def test_a_skill_may_have_a_library_of_icons(library, repo):
    icons = {f"slides/icons/{number}.svg": "<svg/>" for number in range(13_000)}
    repo.commit({"slides/SKILL.md": skill_md("slides"), **icons})
    assert len(library.fetch(f"{repo.url}#slides").listing) == 13_001

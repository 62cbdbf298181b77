import os
from itertools import product
from random import Random

import pytest

from canarchy_skills import Code
from canarchy_skills.model.limits import Limits
from canarchy_skills.providers.ignores import Ignores
from tests.providers.samples import PDF, PDF_DIGEST, tar_of, under
from tests.support import Link, Repository, digest, refused, write_files

NAMES = [".rc", "a.log", "keep.log", "build/out", "docs/build", "docs/a.log", "docs/deep/b.tmp", "é.txt", "#x", "a b"]


def paths(fetched):
    return {file.path for file in fetched.listing}


@pytest.mark.parametrize(
    "ignore_files",
    [
        {".gitignore": ".rc\n*.log\n!keep.log\n"},
        {".gitignore": "\ufeff.rc\r\nbuild/\r\n"},
        {".gitignore": "/pdf/build\ndocs/deep\n**/deep/*.tmp\né.txt\n\\#x\na b  \n[\n"},
        {".gitignore": "*.log\n", "pdf/docs/.gitignore": "!a.log\n/build\n"},
        {"pdf/.gitignore": "docs/\n!docs/a.log\n"},
        {"pdf/.gitignore": "*\n!*/\n!*.md\n"},
        {"pdf/.gitignore": "docs/**\n!docs/build\n"},
        {".gitignore": "[[:alpha:]].l[!x]g\n[*/]\n**/d*s/**/*.t?p\n/**/b*d/\n!\n/\n\\\n"},
        {".git/info/exclude": ".rc\n*.log\n", ".gitignore": "!a.log\n"},
    ],
)
def test_a_folder_leaves_out_what_git_would(home, fetch, ignore_files):
    repo = Repository.create(home.cwd)
    write_files(home.cwd, under("pdf", PDF | dict.fromkeys(NAMES, "x")) | ignore_files)
    listed = repo.git("ls-files", "-z", "--others", "--exclude-standard", "pdf").strip("\0").split("\0")
    assert paths(fetch("./pdf")) == {path.removeprefix("pdf/") for path in listed}


def test_a_pattern_with_many_stars_does_not_hang(home, fetch):
    patterns = ["*a" * 20 + "*b", "**/" * 30 + "b", "**/d/" * 15 + "b", "[" * 100_000]
    kept = PDF | {".gitignore": "\n".join(patterns), "a" * 60: "x", "d/" * 30 + "e": "x"}
    write_files(home.cwd, kept | {"a" * 60 + "b": "x", "d/" * 30 + "b": "x"})
    assert fetch(".").sha256 == digest(kept)


def test_any_pattern_leaves_out_what_git_would(home):
    repo, random = Repository.create(home.cwd), Random(0)
    files = ["/".join(names) for names in product(("a", "ab"), ("a", "b"), ("a", "b", "aba"))] + ["b", "a/ab"]
    names = ["a", "b", "*", "**", "a*", "*a", "*b*", "*a*a", "?", "[!a]", "[a-b]*", "\\a"]
    for number in range(200):
        lines = ["/".join(random.choices(names, k=random.randint(1, 4))) for _ in range(2)]
        text = "".join(f"{random.choice(['', '', '/', '!'])}{line}{random.choice(['', '', '/'])}\n" for line in lines)
        write_files(home.cwd / str(number), dict.fromkeys(files, "") | {".gitignore": text})
    ignores, kept = Ignores(home.cwd, Limits()), set()
    for folder, folders, found in os.walk(home.cwd):
        folders[:] = [name for name in folders if name != ".git" and not ignores.excludes(f"{folder}/{name}", True)]
        kept |= {
            os.path.relpath(f"{folder}/{name}") for name in found if not ignores.excludes(f"{folder}/{name}", False)
        }
    assert kept == set(repo.git("ls-files", "--others", "--exclude-standard").split())


def test_a_folder_and_an_archive_leave_out_the_same_litter(home, fetch):
    kept = PDF | {"__pycache__/notes.txt": "x", "lone.pyc": "x"}
    files = kept | {".DS_Store": "x", "__pycache__/a.cpython-312.pyc": "x"}
    write_files(home.cwd, under("pdf", files) | {"pdf.tgz": tar_of(files, "gz")})
    assert fetch("./pdf").sha256 == fetch("./pdf.tgz").sha256 == digest(kept)


def test_the_users_own_ignore_file_counts_in_a_repository(home, fetch):
    Repository.create(home.cwd)
    write_files(home.path, {".config/git/ignore": "*.swp\n"})
    write_files(home.cwd, PDF | {".SKILL.md.swp": "x"})
    assert fetch(".").sha256 == PDF_DIGEST


def test_ignore_files_above_the_repository_do_not_count(home, fetch):
    write_files(home.cwd, {".gitignore": "*\n"} | under("plain") | under("repository"))
    Repository.create(home.cwd / "repository")
    assert fetch("./plain").sha256 == fetch("./repository").sha256 == PDF_DIGEST


def test_an_ignored_folder_can_be_named(home, fetch):
    Repository.create(home.cwd)
    write_files(home.cwd, {".gitignore": "build/\n"} | under("build/pdf"))
    assert fetch("./build/pdf").sha256 == PDF_DIGEST


def test_a_link_brings_in_nothing_outside_ignored_or_special(home, fetch, warnings):
    Repository.create(home.cwd / "source")
    links = {
        "shared": Link("../shared"),
        "ignored": Link("../.env"),
        "config": Link("../.git/config"),
        "outside": Link("../../private"),
        "absolute": Link(f"{home.cwd}/private"),
        "loop": Link("loop"),
    }
    files = {".gitignore": ".env\n", ".env": "x", "shared/notes.md": "notes"} | under("pdf", PDF | links)
    write_files(home.cwd, {"private": "x"} | under("source", files))
    os.mkfifo(home.cwd / "source/pdf/.gitignore")

    assert fetch("./source#pdf").sha256 == digest(PDF | {"shared/notes.md": "notes"})
    assert {warning.split()[0] for warning in warnings} == links.keys() - {"shared"}


def test_a_folder_is_read_as_it_is_now(home, new_library):
    library = new_library()
    for text in ("one", "two"):
        write_files(home.cwd, under("skills/x", PDF | {"empty": text}))
        assert library.fetch(".#pdf").sha256 == digest(PDF | {"empty": text})


@pytest.mark.parametrize("ref", ["./absent", "absent.zip", "./absent.json"])
def test_a_path_that_is_not_there_is_not_found(fetch, ref):
    refused(Code.NOT_FOUND, fetch, ref)

"""A cache that is damaged, or read-only, gives the right bytes or a clear error."""

import random
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from tests.library.samples import moved, skills
from tests.support import (
    Executable,
    Link,
    canarchy_manifest,
    digest,
    make_writable,
    read_files,
    refused,
    skill_md,
    write_files,
)

PDF = {"SKILL.md": skill_md("pdf"), "scripts/run.sh": Executable("echo 1\n")}


@pytest.fixture
def pdf(library, repo, cache):
    """A provider's skill, in a cache that a test may write all over."""
    unread = {"own/own.skill.yaml": canarchy_manifest("own", "own"), "own/SKILL.md": "# Steps\n", "link": Link("own")}
    repo.commit({**moved(PDF, "skills/pdf"), **skills("docx"), **unread})
    library.add_provider("team", repo.url)
    fetched = library.fetch("team:pdf")
    make_writable(cache)
    return fetched


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "change",
    [
        {"scripts/run.sh": Executable("echo 2\n")},
        {"scripts/run.sh": "echo 1\n"},
        {"scripts": None},
        {"scripts/more": ""},
        {"SKILL.md": Link("../../../../../../../work/SKILL.md")},
    ],
    ids=["edited", "mode", "missing", "extra", "link to the same bytes"],
)
def test_a_damaged_folder_is_rebuilt_without_the_network(pdf, offline, home, change):
    write_files(home.cwd, PDF)
    write_files(pdf.path, change)
    assert offline().verify_cache().damaged == [pdf.pin]
    assert digest(read_files(offline().fetch(pdf.pin).path)) == digest(PDF)


def test_damage_that_needs_the_network_is_a_mismatch_without_one(pdf, library, offline, cache):
    write_files(pdf.path, {"SKILL.md": "Altered."})
    (cache / "objects.db").unlink()
    refused("SKILL_INTEGRITY_MISMATCH", offline().fetch, pdf.pin)
    assert [fault.code for fault in offline().verify_cache(repair=True).faults] == ["SKILL_INTEGRITY_MISMATCH"]
    assert library.verify_cache(repair=True).repaired == [pdf.pin]
    assert digest(read_files(pdf.path)) == digest(PDF)


@pytest.mark.parametrize("part", ["pins", "seen", "refreshed", "indexes"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(bytes(4)),
        lambda path: path.write_bytes(path.read_bytes()[:-20]),
        lambda path: flip(path, path.read_bytes().rindex(b'"') - 1),
    ],
    ids=["empty", "zeros", "cut", "one bit"],
)
def test_one_damaged_part_loses_nothing_even_offline(pdf, offline, cache, part, damage):
    before = offline().search(provider="team")
    [path] = (cache / part).iterdir()
    damage(path)
    assert offline().verify_cache().damaged == [str(path)]
    assert offline().search(provider="team") == before
    assert offline().fetch(pdf.pin).sha256 == offline().fetch("team:pdf").sha256 == digest(PDF)
    assert offline().verify_cache(repair=True).faults == offline().verify_cache().faults == []


def test_damage_anywhere_in_the_object_store_is_mended_from_the_host(pdf, library, cache):
    before, store, chance = library.search(provider="team"), cache / "objects.db", random.Random(1)
    whole = store.read_bytes()
    in_use = [position for position, byte in enumerate(whole) if byte]
    chosen = [0, 16, 18, 47, whole.index(b"CREATE"), whole.index(b'"description"') + 20, whole.index(b"echo 1")]
    for position in [*chosen, *chance.sample(in_use, 15)]:
        store.write_bytes(whole[:position] + bytes([whole[position] ^ 0x82]) + whole[position + 1 :])
        for part in ("indexes", "skills"):
            make_writable(cache)
            shutil.rmtree(cache / part)
        assert library.search(provider="team") == before, position
        assert digest(read_files(library.fetch("team:pdf").path)) == digest(PDF), position


def test_a_cached_pin_needs_only_its_record_and_its_folder(pdf, offline, cache):
    for path in (cache / "objects.db", *(cache / "indexes").iterdir()):
        path.write_bytes(b"junk" * 1000)
    assert offline().fetch(pdf.pin).is_cached


def seal(folder):
    for path in (folder, *folder.rglob("*")):
        path.chmod(path.stat().st_mode & ~0o222)


def test_a_read_only_cache_serves_what_it_has(pdf, faults, home, repo, cache):
    seal(cache.parent)
    before = read_files(cache)
    for ref in (pdf.pin, "team:pdf", "pdf", f"{repo.url}#pdf@main"):
        assert faults.run(home, "fetch", ref, "--to", "out", "--print", "pin").stdout == f"{pdf.pin}\n"
    assert "team:docx" in faults.run(home, "search", "docx").stdout
    for command in (["cache", "list"], ["cache", "verify"], ["cache", "export", "all.zip"]):
        assert faults.run(home, *command).status == 0
    for command in (["fetch", "docx"], ["cache", "refresh"], ["cache", "prune"], ["cache", "import", "all.zip"]):
        [error] = faults.run(home, *command, "--json").envelope["errors"]
        assert (error["code"], error["message"]) == ("SKILL_IO_FAILED", f"The cache {cache.parent} is read-only.")
    assert read_files(cache) == before


def test_a_read_only_cache_never_serves_damage(pdf, faults, home, cache):
    write_files(pdf.path, {"SKILL.md": "Altered."})
    for path in (cache / "objects.db", *(cache / "indexes").iterdir()):
        flip(path, 0)
    seal(cache.parent)
    assert "team:docx" in faults.run(home, "search", "docx").stdout
    assert "SKILL_INTEGRITY_MISMATCH" in faults.run(home, "fetch", pdf.pin).stderr


def test_a_file_that_cannot_be_read_is_damage_too(pdf, faults, home):
    (pdf.path / "SKILL.md").chmod(0)
    assert faults.run(home, "fetch", pdf.pin, "--offline").status == 0
    assert digest(read_files(pdf.path)) == digest(PDF)


def test_what_prune_keeps_can_still_be_rebuilt_offline(pdf, library, offline, cache):
    library.fetch("team:docx")
    with closing(sqlite3.connect(cache / "objects.db")) as store, store:
        assert store.execute("DELETE FROM objects WHERE instr(value, CAST('name: docx' AS BLOB))").rowcount == 1
    library.prune_cache(timedelta(days=1))
    make_writable(cache)
    for part in ("indexes", "skills"):
        shutil.rmtree(cache / part)
    assert offline().fetch("team:pdf").sha256 == digest(PDF)

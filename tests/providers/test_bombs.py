"""Small sources that ask for a great deal are refused at the default limits, within 512 MB of address space."""

import gzip
import io
import json
import subprocess
import sys
import tarfile
import zipfile
import zlib
from functools import cache

import pytest

from canarchy_skills import Code
from canarchy_skills.model.limits import GIB, MIB
from tests.providers import samples
from tests.providers.samples import BLOB, ID_DELTA, PDF, TREE, commit_skill_with, make_blob, make_tree, pack_entry
from tests.support import Link, digest, refused, skill_md, write_files
from tests.support.cli import SKILLS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on address space")


@pytest.fixture
def capped(home):
    def run(*arguments):
        command = ["sh", "-c", 'ulimit -v 524288 && exec "$@"', "sh", SKILLS, "--json", *arguments]
        return json.loads(subprocess.run(command, env=home.env, capture_output=True, timeout=120).stdout)

    return run


@cache
def zeros(mebibytes):
    """That many zeros, deflated: each mebibyte is a block that stands alone, so none of this takes time."""
    deflater = zlib.compressobj(9, wbits=-15)
    return (deflater.compress(bytes(MIB)) + deflater.flush(zlib.Z_FULL_FLUSH)) * mebibytes + deflater.flush()


def zip_bomb(files, mebibytes, declared=None):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("SKILL.md", PDF["SKILL.md"])
        crc = zlib.crc32(bytes(min(mebibytes, 64) * MIB))
        for number in range(files):
            archive.writestr(info := zipfile.ZipInfo(f"{number}.bin"), zeros(mebibytes))
            info.compress_type, info.file_size, info.CRC = zipfile.ZIP_DEFLATED, declared or mebibytes * MIB, crc
    return buffer.getvalue()


def tar_bomb(files, mebibytes, type=tarfile.REGTYPE):
    content, parts = gzip.compress(bytes(MIB)) * mebibytes, [gzip.compress(samples.tar_of(PDF)[:1024])]
    for number in range(files):
        info = tarfile.TarInfo(f"{number}.bin")
        info.size, info.type = mebibytes * MIB, type
        parts += [gzip.compress(info.tobuf()), content]
    return b"".join([*parts, gzip.compress(bytes(1024))])


def link_bomb():
    links = {f"{level}/{name}": Link(f"../{level + 1}") for level in range(9) for name in "abcdefghij"}
    return PDF | links | {"9/leaf": "x"}


def blob_of_zeros(mebibytes):
    header = pack_entry(BLOB, b"", size=mebibytes * MIB).removesuffix(zlib.compress(b"", 1))
    adler = (mebibytes * MIB % 65521) << 16 | 1
    return header + b"\x78\x01" + zeros(mebibytes) + adler.to_bytes(4)


def delta_bomb(deltas, copies):
    base = bytes(0x10000)
    delta = samples.varint(len(base)) + samples.varint(copies * len(base)) + b"\x80" * copies
    return [pack_entry(BLOB, base), *[pack_entry(ID_DELTA, delta, samples.blob_id(base))] * deltas]


FILES = {
    "one huge file.zip": lambda: zip_bomb(1, 4096),
    "many large files.zip": lambda: zip_bomb(100, 60),
    "a few large files.zip": lambda: zip_bomb(8, 60),
    "a million entries.zip": lambda: samples.zip_of(PDF) + b"PK\1\2" * 900_000,
    "links.zip": lambda: samples.zip_of(link_bomb()),
    "one huge file.tgz": lambda: tar_bomb(1, 4096),
    "many large files.tgz": lambda: tar_bomb(100, 60),
    "a huge header.tgz": lambda: tar_bomb(1, 1024, tarfile.XHDTYPE),
    "a million headers.tgz": lambda: gzip.compress(tarfile.TarInfo("x").tobuf() * 10_000) * 100,
    "a deep path.tgz": lambda: samples.tar_of(PDF | {"a/" * 20_000 + "x": ""}, "gz"),
    "ten million lists.json": lambda: b"[" + b"[]," * 10**7 + b"[]]",
}
PACKS = {
    "one huge object": lambda: samples.pack_of([blob_of_zeros(4096)]),
    "many large objects": lambda: samples.pack_of([blob_of_zeros(60)] * 100),
    "one huge delta": lambda: samples.pack_of(delta_bomb(1, 100_000)),
    "many large deltas": lambda: samples.pack_of(delta_bomb(1000, 900)),
    "a billion objects": lambda: samples.pack_of([pack_entry(TREE, b"")], count=10**9),
}


def assert_past_a_limit(envelope):
    """Returns the limit's name. Running out of memory has the same code, but names none."""
    [error] = envelope["errors"]
    assert error["code"] == Code.LIMIT_EXCEEDED, error
    assert "limit" in error.get("detail", {}), error
    return error["detail"]["limit"]


@pytest.mark.parametrize("name", FILES)
def test_an_archive_or_a_catalog(home, capped, name):
    (home.cwd / name).write_bytes(FILES[name]())
    assert_past_a_limit(capped("fetch", f"./{name}"))


def test_a_zip_that_understates_its_size(home, capped):
    (home.cwd / "pdf.zip").write_bytes(zip_bomb(1, 4096, declared=100))
    [error] = capped("fetch", "pdf.zip")["errors"]
    assert error["code"] == Code.FETCH_FAILED
    # The checksum of the declared 100 bytes is wrong. A reader that went on would run out of memory first.
    assert "Bad CRC-32" in error["message"]


@pytest.mark.parametrize("name", PACKS)
def test_a_pack(host, repo, capped, name):
    bomb = samples.pack_answer(PACKS[name]())
    host.intercept = lambda request, answer: bomb if samples.is_fetch(request) else answer()
    limit = assert_past_a_limit(capped("fetch", f"{repo.url}#pdf"))
    assert limit == ("source_entries" if name == "a billion objects" else "inflation")


@pytest.mark.parametrize("leaf", ["file", "nothing", "wide"])
@pytest.mark.parametrize("skill", [".", "by-name"])
def test_a_tree_that_expands_to_millions_of_paths(host, capped, leaf, skill):
    repo = host.repository()
    blob = make_blob(repo, "x")
    names = {"file": ["x"], "nothing": [], "wide": [f"{number:06}" for number in range(300_000)]}[leaf]
    tree = make_tree(repo, [("100644", name, blob) for name in names])
    for _ in range(9):
        tree = make_tree(repo, [("40000", name, tree) for name in "abcdefghij"])
    commit_skill_with(repo, ("40000", "bomb", tree))
    assert_past_a_limit(capped("fetch", f"{repo.url}#{skill}"))


def test_links_that_expand_to_millions_of_paths(host, capped):
    repo = host.repository()
    repo.commit(link_bomb())
    assert_past_a_limit(capped("fetch", repo.url))
    assert_past_a_limit(capped("fetch", repo.path))


def test_a_huge_object_in_a_repository_on_disk(host, capped):
    repo, id = host.repository(), "1" * 40
    header = zlib.compressobj()
    start = header.compress(b"blob %d\0" % GIB) + header.flush(zlib.Z_FULL_FLUSH)
    write_files(repo.path, {f".git/objects/11/{id[2:]}": start + zeros(1024)})
    commit_skill_with(repo, ("100644", "huge", id))
    assert_past_a_limit(capped("fetch", repo.path.as_uri()))


def test_many_sources_at_once_fit_too(host, capped):
    for number in range(14):
        host.files[f"/{number}.zip"] = samples.zip_of({"SKILL.md": skill_md(f"s{number}")})
    host.files["/13.zip"] = zip_bomb(1, 60)
    envelope = capped("add", *(host.url + path for path in host.files))
    assert (envelope["errors"], len(capped("list")["data"]["skills"])) == ([], 14)


SMALL = {"file_bytes": 1000, "skill_bytes": 3000, "skill_files": 20, "path_depth": 5, "path_bytes": 100}
ENTRY = {"SKILL.md": PDF["SKILL.md"]}
AT_THE_LIMIT = {
    "file_bytes": lambda more: {"data": "x" * (1000 + more)},
    "skill_bytes": lambda more: {"a": "a" * 1000, "b": "b" * 1000, "c": "c" * (1000 - len(PDF["SKILL.md"]) + more)},
    "skill_files": lambda more: {f"{number}/file": "" for number in range(19 + more)},
    "path_depth": lambda more: {"a/" * (4 + more) + "file": ""},
    "path_bytes": lambda more: {"é" * 50 + "x" * more: ""},
}


@pytest.mark.parametrize("limit", AT_THE_LIMIT)
def test_a_skill_at_a_limit_works_and_one_past_it_does_not(host, fetch, limit):
    for more in (0, 1):
        files, repo = ENTRY | AT_THE_LIMIT[limit](more), host.repository(f"more{more}")
        repo.commit(files)
        host.files |= {"/pdf.zip": samples.zip_of(files), "/pdf.tgz": samples.tar_of(files, "gz")}
        for ref in (repo.url, repo.path, f"{host.url}/pdf.zip", f"{host.url}/pdf.tgz"):
            if more:
                assert refused(Code.LIMIT_EXCEEDED, fetch, ref, **SMALL).detail["limit"] == limit
            else:
                assert fetch(ref, **SMALL).sha256 == digest(files)

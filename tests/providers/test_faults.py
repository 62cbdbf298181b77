"""A host that misbehaves gives the right bytes or the right code, and nothing wrong stays in the cache."""

import gzip
import os
import time
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canarchy_skills import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.providers.git.pack import Unpacked
from canarchy_skills.providers.git.protocol import ProtocolError
from tests.providers import samples
from tests.providers.samples import BLOB, ID_DELTA, OFFSET_DELTA, PDF, PDF_DIGEST, pack_entry, pack_of, zip_of
from tests.support import Response, refused, skill_md, write_files

IMPATIENT = {"silence_seconds": 0.3, "connect_seconds": 0.3}


def reset(response):
    def half():
        data = response.read()
        yield data[: len(data) // 2]
        raise ConnectionResetError

    return Response(200, half(), response.headers)


def cut(response):
    data = response.read()
    return Response(200, data[: len(data) // 2], response.headers)


def altered(response):
    data = bytearray(response.read())
    data[len(data) // 2] ^= 0x55
    return Response(200, bytes(data), response.headers)


FAULTS = {
    "reset": reset,
    "cut": cut,
    "429": lambda response: Response(429),
    "500": lambda response: Response(500),
    "login page": lambda response: Response(200, b"<html>Sign in</html>", {"Content-Type": "text/html"}),
    "redirect loop": lambda response: Response(302, headers={"Location": "/again"}),
    "bad redirect": lambda response: Response(302, headers={"Location": "http://[/"}),
    "false encoding": lambda response: Response(200, b"not deflated", {"Content-Encoding": "gzip"}),
}


@pytest.fixture
def pauses(monkeypatch):
    """The waits between tries, which are noted and not waited."""
    pauses = []
    monkeypatch.setattr(
        "canarchy_skills.net.origin.time", SimpleNamespace(sleep=pauses.append, monotonic=time.monotonic)
    )
    return pauses


@pytest.fixture(params=["git", "archive"])
def ref(request, host, repo):
    host.files["/pdf.tgz"] = samples.tar_of(PDF, "gz")
    return f"{repo.url}#skills/pdf" if request.param == "git" else f"{host.url}/pdf.tgz"


def spoil(host, fault, first):
    """Put `fault` on the answers from the `first` on."""
    numbers = count()
    host.intercept = lambda request, answer: fault(answer()) if next(numbers) >= first else answer()


def assert_fails_and_recovers(host, library, ref):
    refused(Code.FETCH_FAILED, library.fetch, ref)
    assert not library.list_cache().skills
    host.intercept = lambda request, answer: answer()
    assert library.fetch(ref).sha256 == PDF_DIGEST


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_at_any_request_is_a_failed_fetch(host, ref, new_library, pauses, fault):
    for step in range(3 if ".git" in ref else 1):
        spoil(host, FAULTS[fault], step)
        assert_fails_and_recovers(host, new_library(tries=2), ref)


@pytest.mark.parametrize("fault", [reset, cut, altered, FAULTS["500"]], ids=["reset", "cut", "altered", "500"])
@pytest.mark.parametrize("step", [1, 2])
def test_a_passing_fault_is_tried_again(host, repo, fetch, pauses, fault, step):
    """The first fault may be the host's way to refuse a guess, so it leads to the handshake and not to a pause."""
    spoiled = (step + 1, step + 3, step + 4)
    host.intercept = lambda request, answer: fault(answer()) if len(host.requests) in spoiled else answer()
    assert fetch(f"{repo.url}#skills/pdf").sha256 == PDF_DIGEST
    assert (len(host.requests), pauses) == (7, [0.25, 0.5])


def test_an_altered_archive_is_a_failed_fetch(host, new_library):
    host.files["/pdf.tgz"] = samples.tar_of(PDF, "gz")
    spoil(host, altered, 0)
    assert_fails_and_recovers(host, new_library(), f"{host.url}/pdf.tgz")


@pytest.mark.parametrize("step", [1, 2])
def test_a_sound_pack_of_other_objects_is_a_failed_fetch(host, repo, new_library, pauses, step):
    spoil(host, lambda response: samples.pack_answer(pack_of([pack_entry(BLOB, b"forged")])), step)
    assert_fails_and_recovers(host, new_library(), f"{repo.url}#skills/pdf")


@pytest.mark.parametrize(
    ("retry_after", "waited"),
    [("7", [7, 7]), ("soon", [0.25, 0.5]), ("Wed, 01 Jan 2020 00:00:00 GMT", [0.25, 0.5]), ("9" * 400, []), ("61", [])],
    ids=["seconds", "malformed", "past", "huge", "too long"],
)
def test_retry_after_is_honoured_within_reason(host, fetch, pauses, retry_after, waited):
    host.intercept = lambda request, answer: Response(429, headers={"Retry-After": retry_after})
    assert "429" in refused(Code.FETCH_FAILED, fetch, f"{host.url}/pdf.zip").message
    assert (pauses, len(host.requests)) == (waited, len(waited) + 1)


@pytest.mark.parametrize("pause", [60, 0.02], ids=["stall", "drip"])
def test_a_body_that_stalls_or_drips_ends(host, ref, fetch, pause):
    def slowly(data):
        for byte in data:
            yield bytes([byte])
            host.closed.wait(pause)

    spoil(host, lambda response: Response(200, slowly(response.read()), response.headers), 0)
    assert "next to nothing" in refused(Code.FETCH_FAILED, fetch, ref, silence_seconds=0.3).message


@pytest.mark.parametrize(("scheme", "start"), [("http", b"HTTP/1.1 200 OK\r\nX: "), ("git", b"ffff")])
def test_a_greeting_that_never_ends_does(host, listen, fetch, scheme, start):
    def drip(connection):
        with suppress(OSError):
            connection.sendall(start)
            while not host.closed.wait(0.02):
                connection.sendall(b"x")

    error = refused(Code.FETCH_FAILED, fetch, f"{scheme}://127.0.0.1:{listen(drip)}/skills.git", **IMPATIENT)
    assert "next to nothing" in error.message


@pytest.mark.parametrize("scheme", ["http", "git"])
def test_a_closed_port_is_a_failed_fetch(refusing_url, fetch, scheme):
    assert "refused" in refused(Code.FETCH_FAILED, fetch, f"{refusing_url}/x.git".replace("http", scheme)).message


@pytest.mark.parametrize("label", ["UTF-8", "aws-chunked", "", "GZIP", "gzip, aws-chunked"])
def test_a_content_encoding_that_is_only_a_label_is_ignored(host, fetch, label):
    body = gzip.compress(zip_of(PDF)) if "gzip" in label.lower() else zip_of(PDF)
    host.intercept = lambda request, answer: Response(200, body, {"Content-Encoding": label})
    assert fetch(f"{host.url}/pdf.zip").sha256 == PDF_DIGEST


@pytest.mark.parametrize("encoding", ["gzip, gzip", "gzip, x, GZIP", "br", "zstd", "deflate"])
def test_a_compression_that_cannot_be_bounded_is_refused(host, fetch, encoding):
    body = gzip.compress(gzip.compress(zip_of(PDF)))
    host.intercept = lambda request, answer: Response(200, body, {"Content-Encoding": encoding})
    assert "did not ask for" in refused(Code.FETCH_FAILED, fetch, f"{host.url}/pdf.zip").message


def test_a_download_ends_at_the_limit_compressed_or_not(host, fetch):
    for body, headers in (
        (iter(lambda: bytes(4096), None), {}),
        (gzip.compress(bytes(10**6)), {"Content-Encoding": "gzip"}),
    ):
        spoil(host, lambda response, body=body, headers=headers: Response(200, body, headers), 0)
        assert (
            refused(Code.LIMIT_EXCEEDED, fetch, f"{host.url}/pdf.zip", source_bytes=10**5).detail["limit"]
            == "source_bytes"
        )


@pytest.mark.parametrize("junk", [b"", b"junk\n", b"\xff" * 2000, b"ref: refs/heads/main\n"], ids=lambda junk: junk[:4])
def test_junk_in_a_local_repository_gives_the_right_bytes_or_a_code(repo, fetch, junk):
    repo.git("gc", "--quiet")
    git = repo.path / ".git"
    names = ("packed-refs", "HEAD", "refs/heads/main", "shallow", "config", "info/grafts", "objects/info/alternates")
    for path in [*(git / name for name in names), *git.glob("objects/pack/*")]:
        old = path.read_bytes() if path.exists() else None
        write_files(path.parent, {path.name: None})
        write_files(path.parent, {path.name: junk})
        try:
            assert fetch(f"{repo.path}#skills/pdf@main").sha256 == PDF_DIGEST
        except SkillError as error:
            assert error.code in (Code.FETCH_FAILED, Code.REVISION_NOT_FOUND), path
        write_files(path.parent, {path.name: old})


@pytest.mark.parametrize("is_alternate", [False, True])
def test_a_fifo_in_place_of_a_loose_object_is_refused(home, repo, fetch, is_alternate):
    commit = (repo.path / ".git/refs/heads/main").read_text().strip()
    objects = repo.path / ".git/objects"
    if is_alternate:
        objects = objects.rename(home.path / "borrowed")
        write_files(repo.path, {".git/objects/info/alternates": f"{objects}\n"})
    loose = objects / commit[:2] / commit[2:]
    assert fetch(f"{repo.path}#pdf@main").sha256 == PDF_DIGEST
    loose.unlink()
    os.mkfifo(loose)
    refused(Code.FETCH_FAILED, fetch, f"{repo.path}#pdf@main")


def test_junk_in_packed_refs_is_told_as_damage(repo, fetch):
    write_files(repo.path, {".git/packed-refs": "junk\n"})
    assert "git fsck" in refused(Code.FETCH_FAILED, fetch, f"{repo.path}#pdf@main").hint


def test_every_limit_may_be_as_high_as_the_config_allows(host, repo, fetch):
    highest = {name: 86_400 if name.endswith("_seconds") else 10**15 for name in Limits._fields}
    host.files |= {
        "/a.tgz": samples.tar_of(PDF, "gz"),
        "/a.zip": samples.zip_of(PDF),
        "/a.md": skill_md("pdf").encode(),
    }
    refs = [f"{repo.url}#pdf", f"{repo.path}#pdf", f"{repo.path}#pdf@main"]
    assert {fetch(ref, **highest).name for ref in [*refs, *(host.url + path for path in host.files)]} == {"pdf"}


def delta(base, added):
    """Copy all of `base`, then add to it."""
    return bytes([len(base), len(base) + len(added), 0x90, len(base), len(added)]) + added


TEXTS = [b"base", b"base one", b"base one two"]
_FIRST = pack_entry(ID_DELTA, delta(TEXTS[0], b" one"), samples.blob_id(TEXTS[0]))
_SECOND = pack_entry(OFFSET_DELTA, delta(TEXTS[1], b" two"), bytes([len(_FIRST)]))
DELTAS_FIRST = pack_of([_FIRST, _SECOND, pack_entry(BLOB, TEXTS[0])])


@pytest.mark.parametrize("is_memory_full", [True, False], ids=["on disk", "in memory"])
@pytest.mark.parametrize("step", [1, 1_000])
def test_deltas_may_come_before_their_base_and_in_any_pieces(is_memory_full, step):
    objects = Unpacked("host", Limits())
    if is_memory_full:
        # Sizes that halve from 32 MiB to one byte use up any room below 64 MiB exactly.
        filler = [pack_entry(BLOB, bytes(2**power)) for power in range(25, -1, -1)]
        objects.add(iter([pack_of(filler)]), 40, None)
    objects.add((DELTAS_FIRST[at : at + step] for at in range(0, len(DELTAS_FIRST), step)), 40, None)
    assert [objects.get(samples.blob_id(text).hex()).data for text in TEXTS] == TEXTS
    objects.close()


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.binary(max_size=12), st.dictionaries(st.integers(0, len(DELTAS_FIRST) - 1), st.integers(0, 255), max_size=2))
def test_any_pack_gives_objects_under_their_own_ids_or_our_error(instructions, changes):
    changed = bytes(changes.get(at, byte) for at, byte in enumerate(DELTAS_FIRST))
    strange = pack_of([pack_entry(BLOB, b"base"), pack_entry(ID_DELTA, b"\4" + instructions, samples.blob_id(b"base"))])
    objects = Unpacked("host", Limits())
    for pack in (changed, strange):
        with suppress(ProtocolError, SkillError):
            objects.add(iter([pack]), 40, None)
    objects.add(iter([pack_of([pack_entry(BLOB, b"sound")])]), 40, None)
    assert objects.get(samples.blob_id(b"sound").hex()).data == b"sound"
    assert all(objects.get(id).id(40) == id for id in objects.by_id)

import io
import subprocess
import sys
import tarfile
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canarchy_skills import Code, SkillError
from canarchy_skills.disk import archives
from canarchy_skills.model.limits import Limits
from tests.providers.samples import PDF, PDF_DIGEST, tar_of, under, zip_of
from tests.support import Link, digest, refused

PACKERS = pytest.mark.parametrize("pack", [zip_of, tar_of])


@pytest.fixture
def saved(home):
    def save(data):
        (home.cwd / "pdf.skill").write_bytes(data)
        return "pdf.skill"

    return save


def tar_with(**fields):
    with tarfile.open(fileobj=(buffer := io.BytesIO(tar_of(PDF))), mode="a") as archive:
        info = tarfile.TarInfo()
        for name, value in fields.items():
            setattr(info, name, value)
        archive.addfile(info)
    return buffer.getvalue()


@PACKERS
@pytest.mark.parametrize("path", ["../x", "a/../../x", "a/../x", "/tmp/x", "C:/x", "..\\x", "a\x1b[2J", "SKILL.md/x"])
def test_a_path_that_could_escape_is_refused(saved, fetch, pack, path):
    refused(Code.UNSAFE, fetch, saved(pack(PDF | {path: "x"})))


@PACKERS
def test_two_different_files_at_one_path_are_refused(saved, fetch, pack):
    refused(Code.UNSAFE, fetch, saved(pack(PDF | {"./SKILL.md": "another"})))


@PACKERS
def test_a_link_is_followed_inside_the_archive_and_never_out(home, saved, fetch, warnings, pack):
    (home.cwd / "private").write_text("private")
    links = {"copy.md": Link("SKILL.md"), "up": Link("../private"), "absolute": Link(f"{home.cwd}/private")}
    assert fetch(saved(pack(PDF | links))).sha256 == digest(PDF | {"copy.md": PDF["SKILL.md"]})
    assert sorted(warning.split()[0] for warning in warnings) == ["absolute", "up"]


def test_a_hard_link_is_a_copy_and_a_device_is_nothing(saved, fetch):
    linked = tar_with(name="copy.md", type=tarfile.LNKTYPE, linkname="SKILL.md")
    assert fetch(saved(linked)).sha256 == digest(PDF | {"copy.md": PDF["SKILL.md"]})
    assert fetch(saved(tar_with(name="pipe", type=tarfile.FIFOTYPE))).sha256 == PDF_DIGEST
    dangling = tar_with(name="stolen", type=tarfile.LNKTYPE, linkname="absent")
    assert fetch(saved(dangling)).sha256 == PDF_DIGEST


@PACKERS
def test_a_file_past_the_limit_harms_only_its_own_skill(saved, fetch, pack):
    ref = saved(pack(under("pdf") | under("large") | {"large/data": "x" * 1001}))
    assert fetch(f"{ref}#pdf", file_bytes=1000).sha256 == PDF_DIGEST
    assert refused(Code.LIMIT_EXCEEDED, fetch, f"{ref}#large", file_bytes=1000).detail["limit"] == "file_bytes"


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"plain words",
        b"\n<!DOCTYPE html><title>Sign in</title>",
        zip_of(PDF)[:-30],
        tar_of(PDF)[:1024],
        tar_of(PDF).replace(b"fill.sh", b"fall.sh"),
        tar_of(PDF, "gz")[:-6],
        tar_of(PDF, "xz")[:-40],
        tar_with(name="holes", pax_headers={"GNU.sparse.major": "1", "GNU.sparse.minor": "0"}),
    ],
    ids=["empty", "text", "page", "cut zip", "cut tar", "altered tar", "cut gz", "cut xz", "sparse"],
)
def test_a_damaged_archive_is_never_taken_for_a_smaller_one(saved, fetch, data):
    refused(Code.FETCH_FAILED, fetch, saved(data))


def test_a_zip_member_gives_no_more_than_it_declares():
    with zipfile.ZipFile(io.BytesIO(zip_of({"data": bytes(10**6)}))) as archive:
        info = archive.getinfo("data")
        info.file_size = 10
        with pytest.raises(zipfile.BadZipFile):
            archives.read_zip_member(archive, info)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.sampled_from([zip_of(PDF), tar_of(PDF, "bz2")]), st.dictionaries(st.integers(0, 999), st.integers(0, 255)))
def test_an_altered_archive_raises_only_our_error(archive, changes):
    data = bytearray(archive)
    for position, byte in changes.items():
        data[position % len(data)] = byte
    with suppress(SkillError), archives.readable("archive"):
        for member in archives.members(io.BytesIO(data), "archive", Limits()):
            assert len(member.read()) <= member.size


def test_a_python_that_was_built_without_lzma_reads_other_archives(saved):
    program = "import sys; sys.modules['_lzma'] = None; from canarchy_skills.cli.app import run; run(sys.argv[1:])"
    command = [sys.executable, "-c", program, "fetch", saved(zip_of(PDF)), "--print", "sha256"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == PDF_DIGEST

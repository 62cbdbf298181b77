"""ZIP and tar. Members are read one at a time, within the limits, and never extracted by name."""

from __future__ import annotations

import errno
import os
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, NamedTuple, NoReturn

from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import KIB, MIB, Limits
from canarchy_skills.model.protocols import EntryKind

_HEADER_COST = 12 * KIB  # A header takes as long to read as that much content, and a bomb can be all headers.
_ZIP_NAME_IS_UTF8 = 0x800
_ZIP_MADE_ON_UNIX = 3
_DAMAGE: tuple[type[Exception], ...] = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    OverflowError,
    MemoryError,
)
# A Python may be built without either of these. tarfile then refuses only the archives that need it.
with suppress(ImportError):
    from lzma import LZMAError

    _DAMAGE += (LZMAError,)
if sys.version_info >= (3, 14):
    with suppress(ImportError):
        from compression.zstd import ZstdError

        _DAMAGE += (ZstdError,)


class Member(NamedTuple):
    """One entry of an archive. Its content is not read until `read` is called."""

    name: str
    """As the archive spells it."""
    kind: EntryKind
    size: int
    read: Callable[[], bytes]
    same_as: str | None = None
    """For a hard link, the earlier member whose bytes it shares."""
    is_garbled: bool = False
    """Whether a ZIP has the name in some local encoding. It does not say which, so `name` is read as CP437."""


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turns the many ways in which an archive can be damaged into one error."""
    try:
        yield
    except _DAMAGE as error:
        # A failing disk is no damage to the archive. EINVAL is: it comes of a seek before the start.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        reason = str(error).partition("\n")[0].rstrip(":")
        hint = "Use a complete ZIP or tar archive, with no password."
        raise SkillError(Code.FETCH_FAILED, f"{name} cannot be read as an archive: {reason}.", hint) from None


def is_zip(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def members(file: IO[bytes], name: str, limits: Limits) -> Iterator[Member]:
    """Yields the members of a ZIP or tar archive, which messages call `name`."""
    packed = file.seek(0, os.SEEK_END)
    if is_zip(file):
        return _zip_members(file, name, packed, limits)
    file.seek(0)
    return _tar_members(file, name, packed, limits)


def _zip_members(file: IO[bytes], name: str, packed: int, limits: Limits) -> Iterator[Member]:
    # ZipFile builds an object for every entry before it answers, so count them first.
    file.seek(0)
    entries = 0
    while chunk := file.read(MIB):
        entries += chunk.count(b"PK\x01\x02")
    limits.check("source_entries", entries, name)
    limits.check_inflation(entries * _HEADER_COST, packed, name)
    with zipfile.ZipFile(file) as archive:
        infos = archive.infolist()
        readable_bytes = sum(info.file_size for info in infos if info.file_size <= limits.file_bytes)
        limits.check_inflation(readable_bytes, packed, name)
        for info in infos:
            yield _zip_member(archive, info)


def _zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Member:
    name = info.orig_filename
    is_garbled = False
    if not info.flag_bits & _ZIP_NAME_IS_UTF8:  # macOS and Info-ZIP write UTF-8 without saying so.
        try:
            name = name.encode("cp437").decode()
        except UnicodeError:
            is_garbled = True
    mode = info.external_attr >> 16
    kind = _kind(name.endswith(("/", "\\")), stat.S_ISLNK(mode), mode)
    return Member(name, kind, info.file_size, partial(read_zip_member, archive, info), is_garbled=is_garbled)


def read_zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    """Returns at most the bytes that the member declares, however far it would really inflate."""
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is compressed with another method than deflate")  # zipfile cannot bound those.
    with archive.open(info) as member:
        return member.read(info.file_size + 1)


def _tar_members(file: IO[bytes], name: str, packed: int, limits: Limits) -> Iterator[Member]:
    class BoundedInfo(tarfile.TarInfo):
        """A header that refuses what tarfile would read without any limit."""

        def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
            # tarfile reads a long name or an extended header whole, whatever size it claims.
            claimed = 0 if self.isfile() else self.size
            limits.check("manifest_bytes", claimed + len(archive.pax_headers) * KIB, f"A header in {name}")
            return super()._proc_member(archive)  # type: ignore[misc,no-any-return]

        def _proc_sparse(self, *_: object) -> NoReturn:
            raise ValueError("it contains a sparse file")

        _proc_gnusparse_00 = _proc_gnusparse_01 = _proc_gnusparse_10 = _proc_sparse

    with tarfile.open(fileobj=file, tarinfo=BoundedInfo, encoding="utf-8") as archive:
        # A tar has no list of sizes. A dry run refuses a bomb, or a bad checksum, before any of it is kept.
        stream = archive.fileobj
        assert stream
        while stream.read(MIB):
            limits.check_inflation(stream.tell(), file.tell(), name)
        for count, info in enumerate(iter(archive.next, None), 1):
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every header.
            limits.check("source_entries", count, name)
            limits.check_inflation(count * _HEADER_COST, packed, name)
            if member := _tar_member(archive, info):
                yield member
        # tarfile takes a damaged header for the end. It has read that one block, and a true end has two.
        padding = stream.read(MIB)
        if not padding or padding.strip(b"\0"):
            raise EOFError("it is cut short or damaged")


def _tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> Member | None:
    """Returns the member that a header describes, or None for a pipe or a device."""
    kind = _kind(info.isdir(), info.issym(), info.mode)
    if info.issym():
        return Member(info.name, kind, len(info.linkname), partial(os.fsencode, info.linkname))
    if info.islnk():
        return Member(info.name, kind, 0, lambda: b"", same_as=info.linkname)
    if info.isdir() or info.isfile():
        return Member(info.name, kind, info.size, partial(_read_tar_member, archive, info))
    return None


def _read_tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> bytes:
    member = archive.extractfile(info)
    return member.read() if member else b""


def _kind(is_folder: bool, is_link: bool, mode: int) -> EntryKind:
    if is_folder:
        return "folder"
    if is_link:
        return "link"
    return "executable" if mode & stat.S_IXUSR else "file"


def write_zip(file: IO[bytes], files: Iterable[tuple[str, bytes, bool]]) -> None:
    """Writes each `(path, content, executable)`. Nothing in the result depends on the clock or the system."""
    with zipfile.ZipFile(file, "w") as archive:
        for path, data, executable in files:
            info = zipfile.ZipInfo(path)
            info.create_system = _ZIP_MADE_ON_UNIX
            permissions = 0o755 if executable else 0o644
            info.external_attr = (stat.S_IFREG | permissions) << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)

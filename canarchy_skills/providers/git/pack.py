"""Unpacks Git's packs as they arrive. The format is that of gitformat-pack(5).

dulwich's reader maps a whole pack and inflates whatever it declares. This one checks each size before
it inflates, so a bomb is refused early and memory stays flat. It needs no checksum: an object is
found only under the hash that we computed for it.
"""

from __future__ import annotations

import os
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from dulwich.errors import ApplyDeltaError

from canarchy_skills.model.limits import KIB, MIB, Limits
from canarchy_skills.providers.git.objects import COMMIT, Object, OnObject
from canarchy_skills.providers.git.protocol import ByteStream, ProtocolError

_KEPT_IN_MEMORY = 16 * MIB
# The types of a delta, which names its base by an offset in the same pack or by an id.
_OFFSET_DELTA = 6
_ID_DELTA = 7
# A number takes seven bits from each byte. The eighth says that another byte follows.
_DIGITS = 0x7F
_CONTINUES = 0x80
_TWO_NUMBERS = re.compile(rb"([\x80-\xff]*[\0-\x7f])" * 2)
_MAX_HEADER_BYTES = 48
_MAX_OFFSET_BYTES = 10
_MAX_DELTA_SIZES_BYTES = 20


class _Spilled(NamedTuple):
    """Where an object is in the temporary file."""

    type: int
    position: int
    size: int


_Saved = Object | _Spilled


class _Delta(NamedTuple):
    """A delta that came before its base."""

    offset: int
    instructions: _Saved


class Unpacked:
    """The objects of all the packs that one source has sent: the first in memory, the rest in a temporary file."""

    def __init__(self, address: str, limits: Limits) -> None:
        self.address = address
        self.limits = limits
        self.by_id: dict[str, _Saved] = {}
        self.skipped_large = False
        """Whether an object was too large to keep, which is then why one is missing."""
        self._free_memory = _KEPT_IN_MEMORY
        self._file: IO[bytes] | None = None

    def __contains__(self, id: str) -> bool:
        return id in self.by_id

    def get(self, id: str) -> Object | None:
        saved = self.by_id.get(id)
        return self.restore(saved) if saved else None

    def add(
        self, chunks: Iterator[bytes], hex_length: int, skills: int | None, report: OnObject | None = None
    ) -> set[str]:
        """Unpacks one pack, and returns its commits. With `skills`, it may be no larger than that many skills."""
        try:
            return _PackReader(self, _PackStream(chunks, hex_length), skills, report).read()
        except (zlib.error, ApplyDeltaError, IndexError) as error:
            raise ProtocolError(f"its data is damaged ({error})") from None

    def save(self, unpacked: Object) -> _Saved:
        """Keeps an object in memory or in the file, and returns what `restore` needs to get it back."""
        size = len(unpacked.data)
        if size <= self._free_memory:
            self._free_memory -= size
            return unpacked
        if self._file is None:
            self._file = TemporaryFile()  # noqa: SIM115
        position = self._file.seek(0, os.SEEK_END)
        self._file.write(unpacked.data)
        return _Spilled(unpacked.type, position, size)

    def restore(self, saved: _Saved) -> Object:
        if isinstance(saved, Object):
            return saved
        assert self._file
        self._file.seek(saved.position)
        return Object(saved.type, self._file.read(saved.size))

    def close(self) -> None:
        if self._file:
            self._file.close()


class _PackReader:
    """Reads one pack into `objects`. None stands for an object that is too large, or that builds on one."""

    def __init__(self, objects: Unpacked, stream: _PackStream, skills: int | None, report: OnObject | None) -> None:
        self._report = report
        self._objects = objects
        self._stream = stream
        self._limits = objects.limits
        self._max_inflated = skills * (self._limits.skill_bytes + self._limits.file_bytes) if skills else None
        self._inflated = 0
        self._commits: set[str] = set()
        self._by_offset: dict[int, _Saved | None] = {}
        self._waiting: dict[int | str, list[_Delta]] = defaultdict(list)
        """By the offset or id of the base that they wait for."""
        self._ready: list[tuple[_Delta, _Saved | None]] = []
        """The deltas whose base has now come, each with that base."""

    def read(self) -> set[str]:
        """Reads to the end of the pack, and returns its commits."""
        signature, _version, count = struct.unpack(">4sII", self._stream.take(12))
        if signature != b"PACK":
            raise ProtocolError("it sent no pack")
        self._limits.check("source_entries", count, self._objects.address)
        for _ in range(count):
            self._read_object()
            while self._ready:
                delta, base = self._ready.pop()
                instructions = self._objects.restore(delta.instructions).data
                self._keep(delta.offset, self._apply_delta(base, instructions))
        self._stream.take(self._stream.hex_length // 2)  # The checksum.
        return self._commits

    def _read_object(self) -> None:
        offset = self._stream.position
        type, size, base = self._stream.read_header()
        data = self._stream.inflate(size, keep=self._admit(size))
        if data is None:
            self._keep(offset, None)
        elif base is None:
            self._keep(offset, Object(type, data))
        elif isinstance(base, int) and base in self._by_offset:
            self._keep(offset, self._apply_delta(self._by_offset[base], data))
        elif isinstance(base, str) and base in self._objects:
            self._keep(offset, self._apply_delta(self._objects.by_id[base], data))
        else:
            instructions = self._objects.save(Object(type, data))
            self._waiting[base].append(_Delta(offset, instructions))

    def _keep(self, offset: int, unpacked: Object | None) -> None:
        """Records an object under its offset and its id, and marks the deltas that waited for it as ready."""
        id = ""
        saved = None
        if unpacked:
            id = unpacked.id(self._stream.hex_length)
            saved = self._objects.by_id.get(id) or self._objects.save(unpacked)
            self._objects.by_id[id] = saved
            if unpacked.type == COMMIT:
                self._commits.add(id)
            if self._report:
                self._report(id, unpacked)
        self._by_offset[offset] = saved
        if self._waiting:
            deltas = self._waiting.pop(offset, []) + self._waiting.pop(id, [])
            self._ready += [(delta, saved) for delta in deltas]

    def _apply_delta(self, base: _Saved | None, instructions: bytes) -> Object | None:
        from dulwich.pack import apply_delta  # It is slow to import, and the first request needs none of it.

        # The base's size counts too: a tiny delta can make us read a large one.
        if not base or not self._admit(max(_delta_sizes(instructions))):
            return None
        original = self._objects.restore(base)
        return Object(original.type, b"".join(apply_delta(original.data, instructions)))

    def _admit(self, size: int) -> bool:
        """Counts `size` against the limits on the whole pack, and returns whether one object may be that large."""
        self._inflated += size
        self._limits.check_inflation(self._inflated, self._stream.position, self._objects.address)
        if self._max_inflated and self._inflated > self._max_inflated:
            raise self._limits.exceeded("skill_bytes", f"A skill in {self._objects.address}")
        if size > self._limits.file_bytes:
            self._objects.skipped_large = True
            return False
        return True


class _PackStream(ByteStream):
    """Reads the objects of a pack whose ids have `hex_length` digits."""

    def __init__(self, chunks: Iterator[bytes], hex_length: int) -> None:
        super().__init__(chunks)
        self.hex_length = hex_length

    def read_header(self) -> tuple[int, int, int | str | None]:
        """The next object's type and size, and the offset or id of its base if it is a delta."""
        offset = self.position
        header = self.peek(_MAX_HEADER_BYTES)
        # The first byte has three bits of type, and the lowest four of the size.
        type = (header[0] >> 4) & 0b111
        size = header[0] & 0b1111
        length = 1
        while header[length - 1] & _CONTINUES:
            size |= (header[length] & _DIGITS) << (7 * length - 3)
            length += 1
        if type == _OFFSET_DELTA:
            distance, length = read_offset(header, length)
            self.skip(length)
            return type, size, offset - distance
        self.skip(length)
        if type == _ID_DELTA:
            return type, size, self.take(self.hex_length // 2).hex()
        return type, size, None

    def inflate(self, size: int, keep: bool) -> bytes | None:
        """Reads an object's data, which must come to `size` bytes. Without `keep`, it is dropped as it arrives."""
        inflater = zlib.decompressobj()
        parts = []
        remaining = size
        # zlib copies what it does not use, so offer little more than this object can take.
        step = min(size + 64, 16 * KIB)
        while not inflater.eof:
            compressed = self.peek(step, at_least=1)
            if not compressed:
                raise ProtocolError("its data is cut short")
            part = inflater.decompress(compressed, remaining + 1)
            self.skip(len(compressed) - len(inflater.unused_data))
            remaining -= len(part)
            if remaining < 0 or (remaining > 0 and inflater.eof):
                raise ProtocolError("an object is not the size that it declares")
            if keep:
                parts.append(part)
        return b"".join(parts) if keep else None


def declared_size(start: bytes, hex_length: int) -> int:
    """The size of the packed object that begins with `start`, without inflating it. A delta's base counts too."""
    stream = _PackStream(iter([start]), hex_length)
    _, size, base = stream.read_header()
    if base is None:
        return size
    delta = zlib.decompressobj().decompress(start[stream.position :], _MAX_DELTA_SIZES_BYTES)
    return max(size, *_delta_sizes(delta))


def _delta_sizes(delta: bytes) -> list[int]:
    """The two numbers that a delta starts with: the size of its base, and that of its result."""
    match = _TWO_NUMBERS.match(delta, endpos=_MAX_DELTA_SIZES_BYTES)
    if not match:
        raise ProtocolError("a delta's size is malformed")
    return [sum((byte & _DIGITS) << (7 * place) for place, byte in enumerate(number)) for number in match.groups()]


def read_offset(data: bytes | bytearray, start: int) -> tuple[int, int]:
    """A number in Git's offset encoding, and the position after it. Raises `IndexError` for one that does not end."""
    number = -1
    for position in range(start, start + _MAX_OFFSET_BYTES):
        number = ((number + 1) << 7) | (data[position] & _DIGITS)
        if not data[position] & _CONTINUES:
            return number, position + 1
    raise IndexError("a number does not end")

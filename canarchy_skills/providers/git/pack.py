"""Git's pack format, unpacked as it arrives into a temporary file.

dulwich's reader maps a whole pack and inflates whatever it declares. This one checks each size before
it inflates, so a bomb is refused early and memory stays flat. It needs no checksum: an object is
found only under the hash that we computed for it.
"""

from __future__ import annotations

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

from dulwich.errors import ApplyDeltaError
from dulwich.pack import apply_delta

from canarchy_skills.model.limits import KIB, MIB, Limits
from canarchy_skills.providers.git.objects import COMMIT, Object

_OFFSET_DELTA, _ID_DELTA = 6, 7


class BadPack(Exception):
    pass


_Place = tuple[int, int, int]  # An object's type, and its position and size in the temporary file.


class Unpacked:
    """The objects of all the packs that one source has sent."""

    def __init__(self, address: str, limits: Limits) -> None:
        self._address, self._limits = address, limits
        self._file = SpooledTemporaryFile(48 * MIB)  # noqa: SIM115
        self._places: dict[str, _Place] = {}
        self.skipped_large = False
        """Whether an object was too large to keep, which is then why one is missing."""

    def __contains__(self, id: str) -> bool:
        return id in self._places

    def get(self, id: str) -> Object | None:
        place = self._places.get(id)
        return Object(place[0], self._read(place)) if place else None

    def close(self) -> None:
        self._file.close()

    def add(self, chunks: Iterator[bytes], hex_length: int, skills: int | None) -> set[str]:
        """Unpack one pack, and return its commits. The files of some `skills` may be no larger than those may."""
        try:
            return self._add(_Stream(chunks), hex_length, skills)
        except (zlib.error, ApplyDeltaError, IndexError, struct.error) as error:
            raise BadPack(f"its data is damaged ({error})") from None

    def _add(self, stream: _Stream, hex_length: int, skills: int | None) -> set[str]:
        limits, inflated, commits = self._limits, 0, set()
        by_offset: dict[int, _Place | None] = {}
        # A delta may come before its base, and then others may build on that delta.
        waiting: dict[int | str, list[tuple[int, _Place]]] = defaultdict(list)

        def fits(size: int) -> bool:
            nonlocal inflated
            inflated += size
            limits.check_inflation(inflated, stream.position, self._address)
            if skills and inflated > skills * (limits.skill_bytes + limits.file_bytes):
                raise limits.exceeded("skill_bytes", f"A skill in {self._address}")
            self.skipped_large |= size > limits.file_bytes
            return size <= limits.file_bytes

        def keep(offset: int, found: Object | None) -> None:
            ready: list[tuple[int, _Place, _Place | None]] = []
            while True:
                place = by_offset[offset] = found and self._write(found)
                id = found.id(hex_length) if found else ""
                if place:
                    self._places[id] = place
                    if place[0] == COMMIT:
                        commits.add(id)
                if waiting:
                    ready += [(*delta, place) for key in (offset, id) for delta in waiting.pop(key, ())]
                if not ready:
                    return
                offset, delta, base = ready.pop()
                found = patched(base, self._read(delta))

        def patched(base: _Place | None, delta: bytes) -> Object | None:
            if not base or not fits(_result_size(delta)):
                return None
            return Object(base[0], b"".join(apply_delta(self._read(base), delta)))

        magic, _, count = struct.unpack(">4sII", stream.take(12))
        if magic != b"PACK":
            raise BadPack("it sent no pack")
        limits.check("source_entries", count, self._address)
        for _ in range(count):
            offset = stream.position
            type, size, base = stream.header(hex_length)
            data = stream.inflate(size, keep=fits(size))
            if data is None:
                keep(offset, None)
            elif base is None:
                keep(offset, Object(type, data))
            elif base in (known := by_offset if isinstance(base, int) else self._places):
                keep(offset, patched(known[base], data))  # type: ignore[index]
            else:
                waiting[base].append((offset, self._write(Object(type, data))))
        stream.take(hex_length // 2)
        return commits

    def _write(self, found: Object) -> _Place:
        position = self._file.seek(0, 2)
        return found.type, position, self._file.write(found.data)

    def _read(self, place: _Place) -> bytes:
        self._file.seek(place[1])
        return self._file.read(place[2])


def _result_size(delta: bytes) -> int:
    """A delta starts with the sizes of its base and of its result, seven bits to a byte."""
    start = next(index for index, byte in enumerate(delta[:10] + b"\0") if byte < 0x80) + 1
    size = 0
    for index in range(10):
        size |= (delta[start + index] & 0x7F) << (7 * index)
        if delta[start + index] < 0x80:
            return size
    raise BadPack("a delta's size is malformed")


class _Stream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._buffer, self._at, self._before = chunks, b"", 0, 0

    @property
    def position(self) -> int:
        return self._before + self._at

    def take(self, count: int) -> bytes:
        while len(self._buffer) - self._at < count:
            if not self._refill():
                raise BadPack("its data is cut short")
        self._at += count
        return self._buffer[self._at - count : self._at]

    def header(self, hex_length: int) -> tuple[int, int, int | str | None]:
        """The next object's type and size, and the offset or id of its base if it is a delta."""
        while len(self._buffer) - self._at < 24 and self._refill():
            pass
        start, head = self.position, self._buffer[self._at : self._at + 24]
        type, size, used = head[0] >> 4 & 7, head[0] & 15, 1
        while head[used - 1] & 0x80:
            size |= (head[used] & 0x7F) << (7 * used - 3)
            used += 1
        distance = -1
        while type == _OFFSET_DELTA and (distance < 0 or head[used - 1] & 0x80):
            distance = (distance + 1) << 7 | head[used] & 0x7F
            used += 1
        self._at += used
        if type == _ID_DELTA:
            return type, size, self.take(hex_length // 2).hex()
        return type, size, start - distance if type == _OFFSET_DELTA else None

    def inflate(self, size: int, keep: bool) -> bytes | None:
        inflater, parts, left = zlib.decompressobj(), [], size
        while not inflater.eof:
            if self._at == len(self._buffer) and not self._refill():
                raise BadPack("its data is cut short")
            # zlib copies what it does not use, so offer little more than this object can take.
            offered = self._buffer[self._at : self._at + min(size + 64, 16 * KIB)]
            part = inflater.decompress(offered, left + 1)
            self._at += len(offered) - len(inflater.unused_data)
            left -= len(part)
            if left < 0 or (left and inflater.eof):
                raise BadPack("an object is not the size that it declares")
            if keep:
                parts.append(part)
        return b"".join(parts) if keep else None

    def _refill(self) -> bool:
        chunk = next(self._chunks, None)
        if chunk is not None:
            self._before += self._at
            self._buffer, self._at = self._buffer[self._at :] + chunk, 0
        return chunk is not None

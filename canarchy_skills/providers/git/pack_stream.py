"""The bytes of Git's pack format, as in gitformat-pack(5): headers, compressed data and the sizes in a delta."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

from canarchy_skills.model.limits import KIB
from canarchy_skills.providers.git.packets import ProtocolError

# The types of a delta, which names its base by an offset in the same pack or by an id.
_OFFSET_DELTA = 6
_ID_DELTA = 7
# A number takes seven bits from each byte. The eighth says that another byte follows.
_DIGITS = 0x7F
_CONTINUES = 0x80
_MAX_HEADER_BYTES = 48
_MAX_OFFSET_BYTES = 10
_MAX_DELTA_SIZES_BYTES = 20


class PackStream:
    """Reads a pack from chunks of any size, front to back."""

    def __init__(self, chunks: Iterator[bytes], hex_length: int) -> None:
        self.hex_length = hex_length
        self.position = 0
        """How much of the pack has been read."""
        self._chunks = chunks
        self._buffer = b""
        self._cursor = 0

    def take(self, count: int) -> bytes:
        taken = self._peek(count)
        if len(taken) < count:
            raise ProtocolError("its data is cut short")
        self._skip(count)
        return taken

    def read_header(self) -> tuple[int, int, int | str | None]:
        """The next object's type and size, and the offset or id of its base if it is a delta."""
        offset = self.position
        header = self._peek(_MAX_HEADER_BYTES)
        # The first byte has three bits of type, and the lowest four of the size.
        type = (header[0] >> 4) & 0b111
        size = header[0] & 0b1111
        length = 1
        while header[length - 1] & _CONTINUES:
            size |= (header[length] & _DIGITS) << (7 * length - 3)
            length += 1
        if type == _OFFSET_DELTA:
            distance, length = read_offset(header, length)
            self._skip(length)
            return type, size, offset - distance
        self._skip(length)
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
            compressed = self._buffer[self._cursor : self._cursor + step] or self._peek(1)
            if not compressed:
                raise ProtocolError("its data is cut short")
            part = inflater.decompress(compressed, remaining + 1)
            self._skip(len(compressed) - len(inflater.unused_data))
            remaining -= len(part)
            if remaining < 0 or (remaining > 0 and inflater.eof):
                raise ProtocolError("an object is not the size that it declares")
            if keep:
                parts.append(part)
        return b"".join(parts) if keep else None

    def _peek(self, count: int) -> bytes:
        """The next `count` bytes, or fewer at the end. They stay unread."""
        while len(self._buffer) - self._cursor < count:
            chunk = next(self._chunks, None)
            if chunk is None:
                break
            self._buffer = self._buffer[self._cursor :] + chunk
            self._cursor = 0
        return self._buffer[self._cursor : self._cursor + count]

    def _skip(self, count: int) -> None:
        self._cursor += count
        self.position += count


def declared_size(start: bytes, hex_length: int) -> int:
    """The size of the packed object that begins with `start`, without inflating it. A delta's base counts too."""
    stream = PackStream(iter([start]), hex_length)
    _, size, base = stream.read_header()
    if base is None:
        return size
    delta = zlib.decompressobj().decompress(start[stream.position :], _MAX_DELTA_SIZES_BYTES)
    return max(size, *delta_sizes(delta))


def delta_sizes(delta: bytes) -> list[int]:
    """The two numbers that a delta starts with: the size of its base, and that of its result."""
    sizes = []
    size = 0
    shift = 0
    for byte in delta[:_MAX_DELTA_SIZES_BYTES]:
        size |= (byte & _DIGITS) << shift
        shift += 7
        if byte & _CONTINUES:
            continue
        sizes.append(size)
        if len(sizes) == 2:
            return sizes
        size = 0
        shift = 0
    raise ProtocolError("a delta's size is malformed")


def read_offset(data: bytes, start: int) -> tuple[int, int]:
    """A number in Git's offset encoding, and the position after it. Raises `IndexError` for one that does not end."""
    number = -1
    for position in range(start, start + _MAX_OFFSET_BYTES):
        number = ((number + 1) << 7) | (data[position] & _DIGITS)
        if not data[position] & _CONTINUES:
            return number, position + 1
    raise IndexError("a number does not end")

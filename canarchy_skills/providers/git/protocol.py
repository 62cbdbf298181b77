"""The requests of Git's protocol, in versions 2 and 0.

dulwich's clients repeat the advertisement for every call and drop the filter in version 0, so the
requests are written here. None carries a `have`: with one, a request for blobs comes back empty.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Protocol, TypeVar

from canarchy_skills.model.limits import Limits
from canarchy_skills.model.revision import is_commit_id
from canarchy_skills.net.errors import fetch_error

T = TypeVar("T")
Consume = Callable[[Iterator[bytes]], T]

_MAX_CAPABILITIES = 100
_REF_LENGTH = 100  # A longer line counts as several refs, so that their number bounds their memory.
_SHA256 = "object-format=sha256"
_USUAL_CAPABILITIES = frozenset({"version 2", "shallow", "filter"})  # GitHub, GitLab and Gitea have these.
_WANTS_BY_ID = frozenset({"allow-reachable-sha1-in-want", "allow-tip-sha1-in-want"})  # Azure DevOps has only the last.
_BEFORE_THE_PACK = (b"packfile\n", b"packfile", b"NAK\n", b"NAK")
_FLUSH = b"0000"
_DELIMITER = b"0001"
_LENGTH_BYTES = 4
# While a pack is sent, a packet's first byte says which band it belongs to.
_DATA_BAND = b"\1"
_ERROR_BAND = b"\3"


class ProtocolError(Exception):
    """An answer that is cut short, altered, or not Git's at all."""


class RefusedError(Exception):
    """The host will not do what was asked."""


class FilterRefusedError(RefusedError):
    """The host offers filters, but not the one that was asked for."""


class RateLimitedError(RefusedError):
    """The host is limiting requests."""


def _refusal(reason: str) -> RefusedError:
    """Returns the error for an error packet. The protocol has no codes, so this is where a host's text gets a type."""
    # GitHub's words are "temporarily limiting some unauthenticated downloads".
    if re.search(r"(?i)temporarily limiting|unauthenticated|rate.?limit|too many requests", reason):
        return RateLimitedError(reason)
    return FilterRefusedError(reason) if "filter" in reason else RefusedError(reason)


class Transport(Protocol):
    """Carries requests to one repository. Each answer is handed to `consume` as it arrives."""

    @property
    def is_open(self) -> bool:
        """Whether `request` can be called without a `handshake` first."""

    def handshake(self, consume: Consume[T]) -> T:
        """Connects, and reads the host's advertisement."""

    def request(self, body: bytes, consume: Consume[T]) -> T: ...

    def close(self) -> None: ...


def encode_packet(text: str) -> bytes:
    """A packet is four hex digits of length, which counts those four, then its data."""
    data = text.encode()
    return b"%04x%b" % (len(data) + _LENGTH_BYTES, data)


def _encode_lines(lines: Iterable[str]) -> bytes:
    """A packet for each line."""
    return b"".join(encode_packet(f"{line}\n") for line in lines)


class ByteStream:
    """Reads bytes front to back, from chunks of any size."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.position = 0
        """How many bytes have been read."""
        self._chunks = chunks
        self._buffer = bytearray()

    def peek(self, count: int, at_least: int | None = None) -> bytearray:
        """Returns up to `count` bytes, which stay unread. It waits for them all, or else for `at_least` that many."""
        while len(self._buffer) < (at_least or count) and (chunk := next(self._chunks, None)) is not None:
            self._buffer += chunk
        return self._buffer[:count]

    def skip(self, count: int) -> None:
        """Passes over bytes that `peek` has returned."""
        del self._buffer[:count]
        self.position += count

    def take(self, count: int) -> bytes:
        taken = self.peek(count)
        if len(taken) < count:
            raise ProtocolError("its answer is cut short")
        self.skip(count)
        return bytes(taken)

    def rest(self) -> Iterator[bytes]:
        yield bytes(self._buffer)
        yield from self._chunks


class _PacketReader(ByteStream):
    """Reads an answer one packet at a time."""

    def read(self) -> bytes | None:
        """The next packet, or None at the end of a section. An error packet raises `RefusedError`."""
        try:
            length = int(self.take(_LENGTH_BYTES), 16)
        except ValueError:
            raise ProtocolError("its answer is not Git's protocol") from None
        if length < _LENGTH_BYTES:
            return None
        data = self.take(length - _LENGTH_BYTES)
        if data.startswith((b"ERR ", _ERROR_BAND)):
            reason = data.removeprefix(b"ERR ")[:500].decode(errors="replace")
            raise _refusal(reason.strip("\3\0\n "))
        return data

    def lines(self) -> Iterator[str]:
        """Yields the rest of this section as text."""
        while (data := self.read()) is not None:
            yield data.decode(errors="replace").removesuffix("\n")

    def data_band(self) -> Iterator[bytes]:
        """Yields the pack, without the progress and keep-alive packets sent between its parts."""
        while (data := self.read()) is not None:
            if data.startswith(_DATA_BAND):
                yield data[1:]


class UploadPackClient:
    """Talks to `git-upload-pack` on a host. Until a `handshake` says what the host can do, it assumes the usual."""

    def __init__(self, transport: Transport, address: str, limits: Limits) -> None:
        self._transport = transport
        self._address = address
        self._limits = limits
        self._capabilities: Collection[str] = _USUAL_CAPABILITIES
        self._has_advertisement = False
        self._refs: dict[str, str] = {}
        self.tips: dict[str, str] = {}
        """For each commit that a known ref leads to, the id in that ref: the commit's own, or an annotated tag's."""
        self.annotated_tags: dict[str, set[str]] = {}
        """For each such commit, the ids of all the known annotated tags that lead to it."""

    @property
    def can_guess(self) -> bool:
        """Whether there has been no handshake, and the transport takes a request without one."""
        return self._transport.is_open and not self._has_advertisement

    @property
    def takes_any_id(self) -> bool:
        """Whether the host may send an object that no ref points at. Only asking tells, and this is when Git asks."""
        return self._is_v2 or not _WANTS_BY_ID.isdisjoint(self._capabilities)

    @property
    def can_filter(self) -> bool:
        """Whether the host can leave objects out, and send them later by id."""
        return "filter" in self._capabilities and self.takes_any_id

    @property
    def hex_length(self) -> int:
        """The length of the repository's ids."""
        return 64 if _SHA256 in self._capabilities else 40

    @property
    def _is_v2(self) -> bool:
        return "version 2" in self._capabilities

    def handshake(self) -> None:
        """Connects and learns what the host can do, unless that is done and the connection is still open."""
        if self._has_advertisement and self._transport.is_open:
            return
        try:
            self._transport.handshake(lambda chunks: self._read_advertisement(_PacketReader(chunks)))
        except RefusedError as error:
            hint = "Check that the repository exists, and that you may read it."
            raise fetch_error(self._address, error, hint) from None
        self._has_advertisement = True

    def refs(self, prefixes: Sequence[str]) -> dict[str, str]:
        """The commit of each ref that starts with one of `prefixes`."""
        if self._is_v2:  # Version 0 has listed them all in its advertisement.
            arguments = [f"ref-prefix {prefix}" for prefix in prefixes]
            request = self._v2_command("ls-refs", ["peel", *arguments])
            try:
                self._request(request, lambda packets: self._read_refs(packets.lines()))
            except RefusedError as error:
                raise fetch_error(self._address, error) from None
        return {name: id for name, id in self._refs.items() if name.startswith(tuple(prefixes))}

    def fetch(self, wants: Collection[str], depth: int | None, filter: str | None, unpack: Consume[T]) -> T:
        """Asks for a pack, and returns what `unpack` makes of it. Raises `RefusedError`."""

        def read_pack(packets: _PacketReader) -> T:
            if not packets.peek(1):  # That is how Git before 2.22 refuses an id.
                raise RefusedError("it hung up")
            while packets.read() not in _BEFORE_THE_PACK:
                pass
            has_bands = self._is_v2 or "side-band-64k" in self._capabilities
            chunks = packets.data_band() if has_bands else packets.rest()
            result = unpack(chunks)
            for _ in chunks:  # The next answer starts where this one ends.
                pass
            return result

        try:
            return self._request(self._fetch_request(wants, depth, filter), read_pack)
        finally:
            if not self._is_v2:  # Version 0 has one fetch to a connection.
                self._transport.close()

    def _fetch_request(self, wants: Collection[str], depth: int | None, filter: str | None) -> bytes:
        lines = [f"want {id}" for id in sorted(wants)]
        if depth and "shallow" in self._capabilities:
            lines.append(f"deepen {depth}")
        if filter and self.can_filter:
            lines.append(f"filter {filter}")
        options = ["ofs-delta", "no-progress"]
        if self._is_v2:
            return self._v2_command("fetch", [*options, *lines, "done"])
        # In version 0, the options follow the first `want`, and only those that the host offers.
        options += ["side-band-64k", "shallow", "filter", _SHA256]
        # With no `have`, these change nothing in the answer. Azure DevOps insists on the first, dulwich on the second.
        options.append("multi_ack_detailed" if "multi_ack_detailed" in self._capabilities else "multi_ack")
        options.append("thin-pack")
        offered = [option for option in options if option in self._capabilities]
        lines[0] = " ".join([lines[0], *offered])
        return _encode_lines(lines) + _FLUSH + _encode_lines(["done"])

    def _v2_command(self, name: str, arguments: list[str]) -> bytes:
        header = [f"command={name}"]
        if _SHA256 in self._capabilities:
            header.append(_SHA256)
        return _encode_lines(header) + _DELIMITER + _encode_lines(arguments) + _FLUSH

    def _request(self, request: bytes, consume: Callable[[_PacketReader], T]) -> T:
        if not self._transport.is_open:
            self.handshake()
        return self._transport.request(request, lambda chunks: consume(_PacketReader(chunks)))

    def _read_advertisement(self, packets: _PacketReader) -> None:
        """Reads what a host says first: its capabilities and, before version 2, all its refs."""
        lines = packets.lines()
        first_line = next(lines, "")
        if first_line.startswith("# service="):  # Over HTTP, a section of its own comes first.
            packets.read()
            first_line = next(lines, "")
        if first_line == "version 2":
            offered = {first_line}
            for line in islice(lines, _MAX_CAPABILITIES):
                offered.update(line.removeprefix("fetch=").split())
            self._capabilities = offered
            return
        if first_line == "version 1":  # It is version 0, but for this line.
            first_line = next(lines, "")
        first_ref, _, capabilities = first_line.partition("\0")
        self._capabilities = {"version 0", *capabilities.split()}
        self._read_refs(chain([first_ref], lines))

    def _read_refs(self, lines: Iterable[str]) -> None:
        subject = f"The list of refs in {self._address}"
        count = 0
        for line in lines:
            count += 1 + len(line) // _REF_LENGTH
            self._limits.check("source_entries", count, subject)
            name, tip, commit = _parse_ref(line)
            if name.endswith("^{}"):  # Version 0 peels a tag on a line of its own.
                name = name.removesuffix("^{}")
                tip = self._refs.get(name, "")
            if name != "HEAD" and not name.startswith("refs/"):
                continue
            if not self._is_id(tip) or (commit != tip and not self._is_id(commit)):
                raise ProtocolError("it lists a malformed ref")
            self._refs[name] = commit
            self.tips.setdefault(commit, tip)
            if tip != commit:
                self.annotated_tags.setdefault(commit, set()).add(tip)

    def _is_id(self, text: str) -> bool:
        return len(text) == self.hex_length and is_commit_id(text)


def _parse_ref(line: str) -> tuple[str, str, str]:
    """A ref's name, the id in it, and the commit that it leads to, from `ID NAME [peeled:ID]`."""
    tip, _, rest = line.partition(" ")
    name, *attributes = rest.split(" ")
    for attribute in attributes:
        if attribute.startswith("peeled:"):
            return name, tip, attribute.removeprefix("peeled:")
    return name, tip, tip

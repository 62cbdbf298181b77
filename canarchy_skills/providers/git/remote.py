"""Asking a host for as little as it can be made to send, in Git's protocol versions 2 and 0.

dulwich's clients repeat the advertisement for every call and drop the filter in version 0, so the
requests are written here. None carries a `have`, and only the filters that GitHub allows are used.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from dulwich.protocol import pkt_line

from canarchy_skills.model.source import Source
from canarchy_skills.providers.git import lfs
from canarchy_skills.providers.git.objects import Object
from canarchy_skills.providers.git.pack import BadPack, Unpacked
from canarchy_skills.providers.git.transports import transport_for
from canarchy_skills.providers.network import Network, failed

T = TypeVar("T")

_FLUSH, _DELIMITER = b"0000", b"0001"
_DEPTHS = (1, 64, 4096, None)


class Refused(Exception):
    """The host will not send what was asked for by its id."""


class Remote:
    def __init__(self, source: Source, mirror: str | None, network: Network) -> None:
        self._address, self._limits = source.address, network.limits
        self._transport = transport_for(source, mirror, network)
        self._objects = Unpacked(source.address, network.limits)
        self._lfs = lfs.Server(source, self._transport, network)
        self._capabilities: set[str] = set()
        self._refs: dict[str, str] = {}
        self._tips: dict[str, str] = {}  # For each commit that a ref leads to, the id that the ref holds.
        self._complete: set[str] = set()  # Commits that came with all their blobs.
        self._history: set[str] | None = None

    def refs(self, prefixes: Sequence[str]) -> dict[str, str]:
        """The commit of each ref that starts with one of `prefixes`."""
        self._greet()
        if self._is_v2:
            arguments = ["peel", *(f"ref-prefix {prefix}" for prefix in prefixes)]
            try:
                self._ask(self._command("ls-refs", arguments), lambda packets: self._note_refs(packets.lines()))
            except Refused as error:
                raise failed(self._address, error) from None
        return {name: id for name, id in self._refs.items() if name.startswith(tuple(prefixes))}

    def get(self, id: str) -> Object | None:
        return self._objects.get(id)

    @property
    def skipped_large(self) -> bool:
        return self._objects.skipped_large

    def load_trees(self, commits: Collection[str]) -> None:
        self._load_commits(commits, "blob:none")
        if not self._can_filter:
            self._complete.update(commits)

    def load_blobs(self, ids: Collection[str], commits: Collection[str], skills: int | None) -> None:
        if not (ids := [id for id in ids if id not in self._objects]) or self._complete.issuperset(commits):
            return
        self._greet()
        if self._can_filter:
            with suppress(Refused):
                self._fetch(ids, skills=skills)
                return
        self._load_commits(commits, None)
        self._complete.update(commits)

    def history(self) -> set[str]:
        """Every commit that a branch or a tag reaches."""
        if self._history is None:
            tips = self._all_tips()
            try:
                self._history = self._fetch(tips, filter="tree:0") if tips else set()
            except Refused:
                self._history = self._fetch_or_fail(tips)
        return self._history

    def large_file(self, pointer: lfs.Pointer, others: Callable[[], list[lfs.Pointer]]) -> bytes:
        self._greet()
        return self._lfs.download(pointer, others)

    def close(self) -> None:
        self._transport.hang_up()
        self._objects.close()

    def _load_commits(self, commits: Collection[str], filter: str | None) -> None:
        self._greet()
        commits = [commit for commit in commits if len(commit) == self._hex_length]
        if self._is_v2 or self._takes_any_id or all(commit in self._tips for commit in commits):
            for attempt in dict.fromkeys([filter, None]) if commits else ():
                try:
                    self._fetch({self._tips.get(commit, commit) for commit in commits}, 1, attempt)
                    return
                except Refused as refusal:
                    if "filter" not in str(refusal):
                        break
        # The host takes only the tips of its refs, or has no such commit.
        if self._can_filter and filter:  # The history is far cheaper than digging for what is not there.
            commits = [commit for commit in commits if commit in self.history()]
        tips, counts = self._all_tips() if commits else (), [0]
        for depth in _DEPTHS if tips else ():
            arrived = self._fetch_or_fail(tips, depth, filter)
            counts.append(len(arrived))
            if arrived.issuperset(commits) or counts[-1] == counts[-2]:
                break

    def _all_tips(self) -> set[str]:
        return {self._tips[commit] for commit in self.refs(["HEAD", "refs/heads/", "refs/tags/"]).values()}

    def _fetch_or_fail(self, wants: Collection[str], depth: int | None = None, filter: str | None = None) -> set[str]:
        try:
            return self._fetch(wants, depth, filter)
        except Refused as error:
            raise failed(self._address, error) from None

    def _fetch(
        self,
        wants: Collection[str],
        depth: int | None = None,
        filter: str | None = None,
        skills: int | None = None,
    ) -> set[str]:
        """Returns the commits that arrived."""
        lines = [f"want {id}" for id in sorted(wants)]
        lines += [f"deepen {depth}"] if depth and "shallow" in self._capabilities else []
        lines += [f"filter {filter}"] if filter and self._can_filter else []
        options = ["ofs-delta", "no-progress"]
        if self._is_v2:
            request = self._command("fetch", [*options, *lines, "done"])
        else:
            options += ["side-band-64k", "shallow", "filter", "object-format=sha256"]
            lines[0] += "".join(f" {option}" for option in options if option in self._capabilities)
            request = _packets(lines) + _FLUSH + _packets(["done"])

        def unpack(packets: _Packets) -> set[str]:
            while packets.next() not in (b"packfile\n", b"packfile", b"NAK\n", b"NAK"):
                pass
            chunks = packets.band() if self._is_v2 or "side-band-64k" in self._capabilities else packets.rest()
            arrived = self._objects.add(chunks, self._hex_length, skills)
            for _ in chunks:
                pass
            return arrived

        try:
            return self._ask(request, unpack)
        finally:
            if not self._is_v2:  # That version has one fetch to a connection.
                self._transport.hang_up()

    def _ask(self, request: bytes, consume: Callable[[_Packets], T]) -> T:
        self._greet()
        return self._transport.ask(request, lambda chunks: consume(_Packets(chunks)))

    def _greet(self) -> None:
        def read(chunks: Iterator[bytes]) -> None:
            packets = _Packets(chunks)
            lines = packets.lines()
            first = next(lines, "")
            if first.startswith("# service="):
                list(lines)
                lines = packets.lines()
                first = next(lines, "")
            if first == "version 2":
                words = [word for line in lines for word in line.removeprefix("fetch=").split()]
                self._capabilities = {first, *words}
                return
            first, _, capabilities = (next(lines, "") if first == "version 1" else first).partition("\0")
            self._capabilities = {"version 0", *capabilities.split()}
            self._note_refs(iter([first]))
            self._note_refs(lines)

        if not self._capabilities or not self._transport.is_open:
            try:
                self._transport.greet(read)
            except Refused as error:
                raise failed(self._address, error, "The repository is missing, or private.") from None

    def _note_refs(self, lines: Iterator[str]) -> None:
        for line in lines:
            tip, name, *attributes = *line.split(" "), ""
            commit = next((word[7:] for word in attributes if word.startswith("peeled:")), tip)
            if name.endswith("^{}"):
                name, tip = name[:-3], self._refs.get(name[:-3], "")
            if name == "HEAD" or name.startswith("refs/"):
                if {len(tip), len(commit)} != {self._hex_length} or (tip + commit).strip("0123456789abcdef"):
                    raise BadPack("it lists a malformed ref")
                self._refs[name] = commit
                self._tips.setdefault(commit, tip)
            self._limits.check("source_entries", len(self._refs), f"The list of refs in {self._address}")

    def _command(self, name: str, arguments: list[str]) -> bytes:
        head = [
            f"command={name}",
            *(word for word in self._capabilities if word.startswith("object-format=")),
        ]
        return _packets(head) + _DELIMITER + _packets(arguments) + _FLUSH

    @property
    def _is_v2(self) -> bool:
        return "version 2" in self._capabilities

    @property
    def _takes_any_id(self) -> bool:
        return "allow-reachable-sha1-in-want" in self._capabilities

    @property
    def _can_filter(self) -> bool:
        """Leaving blobs out is of use only if they can then be asked for by id."""
        return "filter" in self._capabilities and (self._is_v2 or self._takes_any_id)

    @property
    def _hex_length(self) -> int:
        return 64 if "object-format=sha256" in self._capabilities else 40


def _packets(lines: list[str]) -> bytes:
    return b"".join(pkt_line(f"{line}\n".encode()) for line in lines)


class _Packets:
    """An answer, cut into Git's packets: four hex digits of length, then the data."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._buffer = chunks, bytearray()

    def next(self) -> bytes | None:
        """The next packet, or None at the end of a section."""
        try:
            length = int(self._take(4), 16)
        except ValueError:
            raise BadPack("its answer is not Git's protocol") from None
        packet = self._take(length - 4) if length >= 4 else None
        if packet and packet.startswith((b"ERR ", b"\3")):
            raise Refused(packet.removeprefix(b"ERR ").decode(errors="replace").strip("\3\n "))
        return packet

    def lines(self) -> Iterator[str]:
        while (packet := self.next()) is not None:
            yield packet.decode(errors="replace").removesuffix("\n")

    def band(self) -> Iterator[bytes]:
        """The pack, without the progress and keep-alive packets sent between its parts."""
        while (packet := self.next()) is not None:
            if packet.startswith(b"\1"):
                yield packet[1:]

    def rest(self) -> Iterator[bytes]:
        yield bytes(self._buffer)
        yield from self._chunks

    def _take(self, count: int) -> bytes:
        while len(self._buffer) < count:
            if (chunk := next(self._chunks, None)) is None:
                raise BadPack("its answer is cut short")
            self._buffer += chunk
        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        return taken

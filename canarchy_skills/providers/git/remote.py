"""Asks a host for as little as it can be made to send, and for more only where it refuses that.

Only the filters that GitHub allows are used. The three requests of a usual fetch are sent as guesses, with no
handshake before them, which saves a round trip. After a wrong guess, the handshake says what to ask for instead.
"""

from __future__ import annotations

import json
import subprocess
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from canarchy_skills.model.digest import Pointer
from canarchy_skills.model.errors import Code, HostThrottled, HttpStatusError, PartUnavailable, SkillError
from canarchy_skills.model.limits import MIB
from canarchy_skills.model.source import Source
from canarchy_skills.net.errors import fetch_error, object_error
from canarchy_skills.net.network import Network
from canarchy_skills.net.origin import OriginClient
from canarchy_skills.net.programs import environment
from canarchy_skills.net.refusals import LFS_MEDIA_TYPE, WrongGuessError
from canarchy_skills.providers.git.objects import BRANCHES_AND_TAGS, Object, OnObject
from canarchy_skills.providers.git.pack import Unpacked
from canarchy_skills.providers.git.protocol import FilterRefusedError, ProtocolError, RefusedError, UploadPackClient
from canarchy_skills.providers.git.transports import HttpTransport, SshTransport, github_over_ssh, transport_for

T = TypeVar("T")

_NO_TREES = "tree:0"
_NO_BLOBS = "blob:none"
_EVERYTHING = None
_WIDER_FILTER = {_NO_TREES: _NO_BLOBS, _NO_BLOBS: _EVERYTHING}
_DEPTHS = (1, 64, 4096, None)
_DEPTH_WITH_FILES = 64
_LFS_HINT = "Ask its author to check that `git lfs push` succeeded, within the host's quota."
_LFS_BATCH_SIZE = 100  # GitHub answers no more at once.
_MAX_LFS_BATCH_BYTES = 8 * MIB
# What comes of a server that does not answer, or of JSON that has another shape than the API's.
_BAD_LFS_ANSWER = (KeyError, TypeError, ValueError, AttributeError, RecursionError, subprocess.TimeoutExpired)


class _PackRequest(NamedTuple):
    """What to ask a host for, and how to unpack it: `skills` and `report` are as for `load_blobs`."""

    wants: Collection[str]
    depth: int | None = None
    filter: str | None = None
    skills: int | None = None
    report: OnObject | None = None


class _LfsServer(NamedTuple):
    """A repository's Git LFS server, and the headers that it requires."""

    client: OriginClient
    url: str
    headers: dict[str, str]

    def answers(self, pointers: list[Pointer]) -> dict[str, Any]:
        """Asks the batch API how to download each file, and returns the answers by hash."""

        def check_size(size: int) -> None:
            if size > _MAX_LFS_BATCH_BYTES:
                raise ValueError("too large")

        objects = [{"oid": pointer.sha256, "size": pointer.size} for pointer in pointers]
        request = json.dumps({"operation": "download", "transfers": ["basic"], "objects": objects}).encode()
        headers = {**self.headers, "Accept": LFS_MEDIA_TYPE, "Content-Type": LFS_MEDIA_TYPE}
        answer = json.loads(self.client.read(f"{self.url}/objects/batch", check_size, headers, request))
        return {item["oid"]: item for item in answer["objects"]}


class RemoteRepository:
    """A repository on a host. Load objects before getting them, so that many share one request."""

    def __init__(self, source: Source, mirror: str | None, network: Network) -> None:
        self._address = source.address
        self._source = source
        self._network = network
        self._transport = transport_for(source, mirror, network)
        self._client = UploadPackClient(self._transport, source.address, network.limits)
        self._may_try_ssh = mirror is None
        self._objects = Unpacked(source.address, network.limits)
        self._commits_with_blobs: set[str] = set()
        self._history: set[str] | None = None
        self._loaded_histories: set[tuple[str, int | None]] = set()
        self._lfs_answers: dict[str, Any] = {}

    @property
    def skipped_large(self) -> bool:
        """Whether an object was too large to keep, which is then why one is missing."""
        return self._objects.skipped_large

    @property
    def annotated_tags(self) -> dict[str, set[str]]:
        """By commit, the ids of the annotated tags that lead to it, among the refs that have been listed so far."""
        return self._client.annotated_tags

    def refs(self, prefixes: Sequence[str]) -> dict[str, str]:
        """The commit of each ref that starts with one of `prefixes`."""
        # An empty list is no proof that the host understood.
        return self._guess(lambda: self._client.refs(prefixes)) or self._ask(lambda: self._client.refs(prefixes))

    def history(self) -> set[str]:
        """Every commit that HEAD, a branch or a tag reaches."""
        if self._history is None:
            self._history = self._fetch_tips(self._all_tips(), None, _NO_TREES)
        return self._history

    def load_history(self, tip: str, depth: int | None = None) -> None:
        """Loads the commits within `depth` of a ref's tip, with their trees, or else all of them without trees."""
        if not self._connect().can_filter and depth:  # This host sends every file with them.
            depth = min(depth, _DEPTH_WITH_FILES)
        if (tip, depth) not in self._loaded_histories:
            self._fetch_tips(self._wants_for([tip]), depth, _NO_BLOBS if depth else _NO_TREES)
            self._loaded_histories.add((tip, depth))

    def load_tags(self, ids: Collection[str]) -> None:
        self._fetch_tips(set(ids), 1, _NO_TREES)

    def load_trees(self, commits: Collection[str]) -> None:
        """Loads these commits and all their trees."""
        if all(len(commit) == self._client.hex_length for commit in commits):
            request = _PackRequest(self._wants_for(commits), 1, _NO_BLOBS)
            if self._guess(lambda: self._fetch_pack(request)):
                return
        filter = _NO_BLOBS if self._connect().can_filter else _EVERYTHING
        self._load_commits(commits, filter)

    def load_blobs(
        self, ids: Collection[str], commits: Collection[str], skills: int | None, report: OnObject | None
    ) -> None:
        """Loads blobs that are in `commits`, and are the files of at most `skills` skills. `report` gets each."""
        missing = [id for id in ids if id not in self._objects]
        if not missing or self._commits_with_blobs.issuperset(commits):
            return
        request = _PackRequest(missing, skills=skills, report=report)
        if self._guess(lambda: self._fetch_pack(request)) is not None:
            return
        if self._connect().can_filter and self._try_fetch(request):
            return
        # This host does not send blobs by id.
        self._load_commits(commits, _EVERYTHING)

    def get(self, id: str) -> Object | None:
        """The object with this id, or None if it is missing, damaged or not loaded."""
        return self._objects.get(id)

    def large_file(self, pointer: Pointer, others: Callable[[], list[Pointer]]) -> bytes:
        """The content of a Git LFS file, not yet checked. Where to get the `others` is asked in the same request."""
        self._connect()  # The handshake may be redirected, and the large files go with it.

        def check_size(size: int) -> None:
            if size > pointer.size:
                raise object_error(self._address, pointer.sha256, "a Git LFS file is larger than its pointer says")

        reason = f"it does not offer the Git LFS file {pointer.sha256}"
        try:
            server = self._lfs_server
            if pointer.sha256 not in self._lfs_answers:
                unknown = [other for other in others() if other.sha256 not in self._lfs_answers]
                distinct = list(dict.fromkeys([pointer, *unknown]))
                self._lfs_answers |= server.answers(distinct[:_LFS_BATCH_SIZE])
            answer = self._lfs_answers[pointer.sha256]
            if message := (answer.get("error") or {}).get("message"):
                reason += f". It says: {server.client.sanitized(message)}"
            action = answer["actions"]["download"]
            return server.client.read(action["href"], check_size, action.get("header") or {})
        except _BAD_LFS_ANSWER:
            raise object_error(self._address, pointer.sha256, reason, _LFS_HINT) from None
        except HttpStatusError as error:
            detail = {**error.detail, "object": pointer.sha256}
            hint = error.hint if error.status == 401 else _LFS_HINT  # The repository itself has just been read.
            raise PartUnavailable(error.code, error.message, hint, **detail) from None

    def close(self) -> None:
        self._transport.close()
        self._objects.close()

    @cached_property
    def _lfs_server(self) -> _LfsServer:
        transport = self._transport
        if isinstance(transport, HttpTransport):
            return _LfsServer(transport.client, f"{transport.url.removesuffix('.git')}.git/info/lfs", {})
        if not isinstance(transport, SshTransport):
            raise fetch_error(self._address, "Git LFS files are not served over git://", "Use https or SSH.")
        # Over SSH, the host only grants access. The files come by HTTP.
        command = transport.command("git-lfs-authenticate", "download")
        seconds = self._network.limits.silence_seconds
        process = subprocess.run(command, input=b"", capture_output=True, env=environment(), timeout=seconds)
        grant = json.loads(process.stdout)
        client = self._network.client_for(self._source, grant["href"])
        return _LfsServer(client, grant["href"], grant.get("header") or {})

    def _guess(self, ask: Callable[[], T]) -> T | None:
        """Returns what `ask` gets with no handshake, or None if it is too late for that or the guess is wrong."""
        if self._client.can_guess:
            with suppress(WrongGuessError), self._changing_to_ssh():
                return ask()
        return None

    def _ask(self, ask: Callable[[], T]) -> T:
        """Returns what `ask` gets after a handshake. If https turns us away, it may be asked again over SSH."""
        self._connect()
        with self._changing_to_ssh():
            return ask()
        return ask()

    def _connect(self) -> UploadPackClient:
        with self._changing_to_ssh():
            self._client.handshake()
        return self._client

    @contextmanager
    def _changing_to_ssh(self) -> Iterator[None]:
        """Suppresses a throttle, or a refusal for lack of credentials, if SSH can take the place of https."""
        try:
            yield
        except (HttpStatusError, HostThrottled) as error:
            is_turned_away = isinstance(error, HostThrottled) or error.status in (401, 403, 404)
            if not is_turned_away or not self._change_to_ssh():
                raise

    def _change_to_ssh(self) -> bool:
        """Tries the user's SSH key, once, on a repository on GitHub. Returns whether it was accepted."""
        over_ssh = github_over_ssh(self._source, self._network) if self._may_try_ssh else None
        self._may_try_ssh = False
        if over_ssh is None:
            return False
        client = UploadPackClient(over_ssh, self._address, self._network.limits)
        try:
            client.handshake()
        except SkillError:  # The user asked for https, so its error is the one to report.
            over_ssh.close()
            return False
        client.tips |= self._client.tips  # The refs may have been listed already.
        client.annotated_tags |= self._client.annotated_tags
        self._transport = over_ssh
        self._client = client
        return True

    def _load_commits(self, commits: Collection[str], filter: str | None) -> None:
        """Fetches commits by any means. Afterwards, a commit that is not here is not on the host either."""
        client = self._connect()
        wanted = {commit for commit in commits if len(commit) == client.hex_length}
        if wanted and not self._fetch_by_id(wanted, filter):
            self._deepen_until_found(wanted, filter)
        if filter is _EVERYTHING:
            self._commits_with_blobs.update(commits)

    def _fetch_by_id(self, commits: set[str], filter: str | None) -> bool:
        """Fetches these commits without their history, and returns whether the host allowed that."""
        if not self._client.takes_any_id and not commits.issubset(self._client.tips):
            return False
        return self._try_fetch(_PackRequest(self._wants_for(commits), 1, filter))

    def _try_fetch(self, request: _PackRequest) -> bool:
        """Returns whether the host sent these objects. Some refuse with an HTTP status, and not in Git's protocol."""
        try:
            self._fetch(request)
        except RefusedError:
            return False
        except HttpStatusError as error:
            if error.code != Code.FETCH_FAILED:
                raise
            return False
        return True

    def _wants_for(self, commits: Collection[str]) -> set[str]:
        """The ids to ask for. Asking for a commit's annotated tag brings both."""
        return {self._client.tips.get(commit, commit) for commit in commits}

    def _deepen_until_found(self, commits: set[str], filter: str | None) -> None:
        """Fetches ever more history from the tips of all refs, until `commits` arrive or no more does."""
        if filter:
            # A list of commits is far cheaper than deepening for one that is not there.
            commits = commits & self.history()
            if not commits:
                return
        tips = self._all_tips()
        arrived_before: set[str] = set()
        for depth in _DEPTHS:
            arrived = self._fetch_tips(tips, depth, filter)
            if arrived >= commits or arrived == arrived_before:
                return
            arrived_before = arrived

    def _all_tips(self) -> set[str]:
        commits = self.refs(["HEAD", *BRANCHES_AND_TAGS]).values()
        return {self._client.tips[commit] for commit in commits}

    def _fetch_tips(self, tips: set[str], depth: int | None, filter: str | None) -> set[str]:
        """Like `_fetch`, but a refusal is final: every host should send the tips of its refs."""
        if not tips:
            return set()
        try:
            return self._fetch(_PackRequest(tips, depth, filter))
        except RefusedError as error:
            raise fetch_error(self._address, error) from None

    def _fetch(self, request: _PackRequest) -> set[str]:
        """Fetches one pack, and returns the commits in it. A filter that is refused gives way to a wider one."""
        try:
            return self._ask(lambda: self._fetch_pack(request))
        except FilterRefusedError:
            if not request.filter:
                raise
        return self._fetch(request._replace(filter=_WIDER_FILTER[request.filter]))

    def _fetch_pack(self, request: _PackRequest) -> set[str]:
        """Makes one request for a pack, and returns the commits in it."""

        def unpack(chunks: Iterator[bytes]) -> set[str]:
            commits = self._objects.add(chunks, self._client.hex_length, request.skills, request.report)
            if not self.skipped_large and not all(id in self._objects for id in request.wants):
                raise ProtocolError("it did not send what was asked for, or sent it altered")
            return commits

        return self._client.fetch(request.wants, request.depth, request.filter, unpack)

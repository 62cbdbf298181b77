"""Downloads large files from a repository's Git LFS server, through its batch API."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Callable
from io import BytesIO
from typing import Any, NamedTuple

from canarchy_skills.model.errors import HttpStatusError, PartUnavailable
from canarchy_skills.model.lfs_pointer import Pointer
from canarchy_skills.model.limits import MIB
from canarchy_skills.model.source import Source
from canarchy_skills.net.errors import fetch_error, object_error
from canarchy_skills.net.network import Network
from canarchy_skills.net.origin import OriginClient, Response
from canarchy_skills.net.programs import environment
from canarchy_skills.providers.git.transports import HttpTransport, SshTransport, Transport

_MEDIA_TYPE = "application/vnd.git-lfs+json"
_BATCH_SIZE = 100  # GitHub answers no more at once.
_MAX_BATCH_BYTES = 8 * MIB
# What comes of a server that does not answer, or of JSON that has another shape than the API's.
_BAD_ANSWER = (KeyError, TypeError, ValueError, AttributeError, RecursionError, subprocess.TimeoutExpired)


class _Endpoint(NamedTuple):
    """Where a repository's LFS server is, and the headers that let us in."""

    client: OriginClient
    url: str
    headers: dict[str, str]


class LfsClient:
    """Downloads the large files of the repository that `transport` reaches."""

    def __init__(self, source: Source, transport: Transport, network: Network) -> None:
        self._source = source
        self._transport = transport
        self._network = network
        self._endpoint: _Endpoint | None = None
        self._actions: dict[str, Any] = {}
        """By a file's hash, the server's instructions for getting it."""

    def download(self, pointer: Pointer, others: Callable[[], list[Pointer]]) -> bytes:
        """Returns one file. Where to get the `others` is asked in the same request."""
        address = self._source.address

        def check_size(size: int) -> None:
            if size > pointer.size:
                raise object_error(address, pointer.sha256, "a Git LFS file is larger than its pointer says")

        file = BytesIO()
        try:
            if self._endpoint is None:
                self._endpoint = self._find_endpoint()
            if pointer.sha256 not in self._actions:
                unknown = [other for other in others() if other.sha256 not in self._actions]
                distinct = list(dict.fromkeys([pointer, *unknown]))
                self._actions |= _request_actions(self._endpoint, distinct[:_BATCH_SIZE])
            action = self._actions[pointer.sha256]["download"]
            self._endpoint.client.download(action["href"], file, check_size, action.get("header") or {})
        except _BAD_ANSWER:
            hint = "Its author may not have run `git lfs push`, or the host's quota may be spent."
            reason = f"it does not offer the Git LFS file {pointer.sha256}"
            raise object_error(address, pointer.sha256, reason, hint) from None
        except HttpStatusError as error:
            raise PartUnavailable(
                error.code, error.message, error.hint, **error.detail, object=pointer.sha256
            ) from None
        return file.getvalue()

    def _find_endpoint(self) -> _Endpoint:
        transport = self._transport
        if isinstance(transport, HttpTransport):
            return _Endpoint(transport.client, f"{transport.url.removesuffix('.git')}.git/info/lfs", {})
        if not isinstance(transport, SshTransport):
            raise fetch_error(self._source.address, "Git LFS files are not served over git://", "Use https or SSH.")
        # Over SSH, the host only grants access. The files come by HTTP.
        command = transport.command("git-lfs-authenticate", "download")
        seconds = self._network.limits.silence_seconds
        process = subprocess.run(command, input=b"", capture_output=True, env=environment(), timeout=seconds)
        grant = json.loads(process.stdout)
        client = self._network.client_for(self._source, grant["href"])
        return _Endpoint(client, grant["href"], grant.get("header") or {})


def _request_actions(endpoint: _Endpoint, pointers: list[Pointer]) -> dict[str, Any]:
    """Asks how to download each file, and returns the answers by hash."""
    objects = [{"oid": pointer.sha256, "size": pointer.size} for pointer in pointers]
    request = json.dumps({"operation": "download", "transfers": ["basic"], "objects": objects}).encode()
    headers = {**endpoint.headers, "Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
    answer = endpoint.client.request(f"{endpoint.url}/objects/batch", _read_json, request, headers)
    return {item["oid"]: item.get("actions") for item in answer["objects"]}


def _read_json(response: Response) -> Any:
    body = bytearray()
    for chunk in response.chunks:
        body += chunk
        if len(body) > _MAX_BATCH_BYTES:
            raise ValueError("too large")
    return json.loads(body)

"""Matches sources against a policy's patterns, however either is spelled.

An address can be read in more than one way: only its host knows what `..` or another port means there. So a rule
that restricts asks whether a pattern `may_mean` an address, and a rule that permits asks whether it `surely_means` it.
"""

from __future__ import annotations

import os
import posixpath
import re
import socket
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from canarchy_skills.model import address as github
from canarchy_skills.model.address import WEB_SCHEMES, Address
from canarchy_skills.model.source import file_path, unescape

_UNENCRYPTED = ("http", "git")
_OTHER_NAMES = {
    **dict.fromkeys(github.REPOSITORY_PREFIXES, github.HOST),
    "altssh.gitlab.com": "gitlab.com",
    "altssh.bitbucket.org": "bitbucket.org",
    "ssh.dev.azure.com": "dev.azure.com",
}
# What these hosts put before a repository's path, and what other hosts' APIs may.
_KNOWN_ROUTES = {**github.REPOSITORY_PREFIXES, "ssh.dev.azure.com": "/v3"}
_POSSIBLE_ROUTE = r"^(api/v\d/(repos|projects)|repos|media|v3)/"


class _Address(NamedTuple):
    """An address without its login, its query, or any choice of spelling in its host."""

    scheme: str
    """It is "file" for a path, whose host is empty."""
    host: str
    port: int | None
    """None for the scheme's default."""
    path: str

    @classmethod
    def parse(cls, text: str) -> _Address:
        """Reads a source's address or a URL. Raises `ValueError` for anything else."""
        text = re.sub(r"(?i)^(git|archive|catalog)\+", "", text)
        text = re.sub(r"(?i)^github:", f"{github.ORIGIN}/", text)
        if text.startswith("file://"):
            return cls("file", "", None, file_path(re.sub("^file://(localhost/|/)?", "file:///", text)))
        if os.path.isabs(text):
            return cls("file", "", None, unescape(text))
        address = Address.parse(text)
        if not address:
            raise ValueError(text)
        host = _plain_host(address.host)
        port = None if host in _OTHER_NAMES else address.custom_port
        path = address.path if address.is_url else f"/{address.path}"
        return cls(address.scheme, _OTHER_NAMES.get(host, host), port, path.removeprefix(_KNOWN_ROUTES.get(host, "")))

    def readings(self) -> list[list[str]]:
        """Returns each path that a host could take this one for, as its parts."""
        if self.scheme == "file":
            return [_parts(Path(os.path.realpath(self.path)).as_posix())]
        decoded = unquote(unquote(self.path)).replace("\\", "/")
        paths = [decoded, posixpath.normpath(f"/{decoded}"), unquote(posixpath.normpath(f"/{self.path}"))]
        return [_parts(path.casefold()) for path in paths]

    def top(self) -> list[str]:
        """Returns the parts of a pattern's path. A last `*` adds nothing, as a pattern covers all that is under it."""
        parts = self.readings()[0]
        return parts[:-1] if parts[-1:] == ["*"] else parts


class Pattern(NamedTuple):
    """Sources, and all that is under them. A `*` stands for any text."""

    text: str
    address: _Address | None
    """None for a lone `*`, which means every source."""
    is_for_any_port: bool = False

    @classmethod
    def parse(cls, text: str, folder: Path) -> Pattern:
        """Reads a pattern, whose paths count from `folder`. Raises `ValueError` for one that could match nothing."""
        text = text.strip()
        if text == "*":
            return cls(text, None)
        if not text.isprintable():
            raise ValueError(text)
        if re.match(r"[./~\\]|[A-Za-z]:[/\\]", text):
            return cls(text, _Address("file", "", None, str(folder / os.path.expanduser(text))))
        url, starred_ports = re.subn(r"^(\w+://[^/]+):\*(?=/|$)", r"\1", _with_scheme(text))
        address = _Address.parse(url)
        if address.scheme == "file":
            return cls(text, address)
        is_inside_a_repository = address.host == github.HOST and len(address.top()) > 2
        if is_inside_a_repository or re.search(r"[#?\s]", text) or re.search("[@:]", address.path):
            raise ValueError(text)
        return cls(text, address, is_for_any_port=bool(starred_ports) or address.host.endswith("*"))

    def may_mean(self, address: str) -> bool:
        """Whether any reading of an address matches: in any letter case, by any transport, or through an API."""
        theirs = _parsed(address)
        if not self.address or not theirs:
            return True
        ours = self.address
        is_same_protocol = (ours.scheme in WEB_SCHEMES) == (theirs.scheme in WEB_SCHEMES)
        is_other_service = is_same_protocol and ours.port not in (None, theirs.port)
        if not _is_same_host(ours, theirs) or is_other_service:
            return False
        paths = ["/".join(parts) for parts in theirs.readings()]
        if theirs.scheme == "file":  # A link in a denied folder is denied, wherever it leads.
            paths.append("/".join(_parts(Path(theirs.path).as_posix())))
        else:
            paths += [re.sub(_POSSIBLE_ROUTE, "", path) for path in paths]
        wanted = "".join(f"{part}/" for part in ours.top())
        return any(_matches(f"{path}/".casefold(), f"{wanted}*".casefold()) for path in paths)

    def surely_means(self, address: str) -> bool:
        """Whether every reading of an address matches, at the same port, and by a transport that is no weaker."""
        if not self.address:
            return True
        ours = self.address
        theirs = _parsed(address)
        if not theirs or not _is_same_host(ours, theirs):
            return False
        if ours.port != theirs.port and not self.is_for_any_port:
            return False
        if theirs.scheme in _UNENCRYPTED and ours.scheme not in _UNENCRYPTED:
            return False
        wanted = ours.top()
        return all(len(parts) >= len(wanted) and all(map(_matches, parts, wanted)) for parts in theirs.readings())


def _parsed(address: str) -> _Address | None:
    """Returns None for an address that cannot be understood. Any rule may mean it, and none surely does."""
    try:
        return _Address.parse(address)
    except ValueError:
        return None


def _plain_host(text: str) -> str:
    """Returns the one spelling of a host's name, or of an IPv4 address, which may be written as `127.1` too."""
    host = unquote(text).encode("idna").decode().lower().rstrip(".").removeprefix("www.")
    with suppress(OSError):
        return socket.inet_ntoa(socket.inet_aton(host))
    return host


def _with_scheme(text: str) -> str:
    """Spells out `HOST/PATH` and `OWNER/REPO`, which a reference may be too."""
    first, has_slash, _ = text.partition("/")
    if ":" in first:
        if not re.search(r"(?i)^github:|[.@].*:(?!\d+$)|:$", first):
            raise ValueError(text)  # A provider's name is the user's own choice, and says nothing of its source.
        return text
    if "." in first:
        return f"https://{text}"
    if not has_slash:
        raise ValueError(text)
    return f"github:{text}"


def _parts(path: str) -> list[str]:
    """Splits a path, and leaves out what a repository's address may have or lack."""
    parts = [re.sub(r"(\.git)+$", "", part) for part in path.split("/")]
    return [part for part in parts if part not in ("", ".", "_git")]


def _is_same_host(pattern: _Address, address: _Address) -> bool:
    return bool(pattern.host) == bool(address.host) and _matches(address.host, pattern.host)


def _matches(text: str, pattern: str) -> bool:
    """Like a shell's matching, where only `*` is special."""
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))

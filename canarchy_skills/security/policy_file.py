"""One file's `[policy]`: its rules, and the patterns by which they match sources.

Only a host knows what `..` or another port means in its addresses. So a rule that restricts asks whether a pattern
`may_mean` an address, and a rule that permits asks whether it `surely_means` it.
"""

from __future__ import annotations

import os
import posixpath
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from canarchy_skills.disk.files import absolute
from canarchy_skills.disk.toml import Table, TomlFile
from canarchy_skills.model.address import GITHUB, GITHUB_PREFIXES, WEB_SCHEMES, Address, redact
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import MIB
from canarchy_skills.model.source import Source, file_path, unescape

_UNENCRYPTED = ("http", "git")
_OTHER_NAMES = {
    **dict.fromkeys(GITHUB_PREFIXES, GITHUB),
    "altssh.gitlab.com": "gitlab.com",
    "altssh.bitbucket.org": "bitbucket.org",
    "ssh.dev.azure.com": "dev.azure.com",
}
# What these hosts put before a repository's path, and what other hosts' APIs may.
_KNOWN_ROUTES = {**GITHUB_PREFIXES, "ssh.dev.azure.com": "/v3"}
_POSSIBLE_ROUTE = r"^(api/v\d/(repos|projects)|repos|media|v3)/"


class _CanonicalAddress(NamedTuple):
    """An address without its credentials, its query, or any choice of spelling in its host."""

    scheme: str
    """It is "file" for a path, whose host is empty."""
    host: str
    port: int | None
    """None for the scheme's default."""
    path: str

    @classmethod
    def parse(cls, text: str) -> _CanonicalAddress:
        """Reads a source's address or a URL. Raises `ValueError` for anything else."""
        with_lower_case_scheme = re.sub(r"^[\w+]+:", lambda scheme: scheme[0].lower(), text)
        text = Source("git", with_lower_case_scheme).url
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

    def interpretations(self) -> list[list[str]]:
        """Returns each path that a host could take this one for, as its parts."""
        if self.scheme == "file":
            return [_parts(Path(os.path.realpath(self.path)).as_posix())]
        decoded = unquote(unquote(self.path)).replace("\\", "/")
        paths = [decoded, posixpath.normpath(f"/{decoded}"), unquote(posixpath.normpath(f"/{self.path}"))]
        return [_parts(path.casefold()) for path in paths]

    def top(self) -> list[str]:
        """Returns the parts of a pattern's path. A last `*` adds nothing, as a pattern covers all that is under it."""
        parts = self.interpretations()[0]
        return parts[:-1] if parts[-1:] == ["*"] else parts


class Pattern(NamedTuple):
    """Sources, and all that is under them. A `*` stands for any text."""

    text: str
    address: _CanonicalAddress | None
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
            return cls(text, _CanonicalAddress("file", "", None, str(folder / os.path.expanduser(text))))
        url, starred_ports = re.subn(r"^(\w+://[^/]+):\*(?=/|$)", r"\1", _with_scheme(text))
        address = _CanonicalAddress.parse(url)
        if address.scheme == "file":
            return cls(text, address)
        is_inside_a_repository = address.host == GITHUB and len(address.top()) > 2
        if is_inside_a_repository or re.search(r"[#?\s]", text) or re.search("[@:]", address.path):
            raise ValueError(text)
        return cls(text, address, is_for_any_port=bool(starred_ports) or address.host.endswith("*"))

    def may_mean(self, address: str) -> bool:
        """Whether any interpretation of an address matches: in any letter case, by any transport, or through an API."""
        theirs = _parsed(address)
        if not self.address or not theirs:
            return True
        ours = self.address
        is_same_protocol = (ours.scheme in WEB_SCHEMES) == (theirs.scheme in WEB_SCHEMES)
        is_other_service = is_same_protocol and ours.port not in (None, theirs.port)
        if not _is_same_host(ours, theirs) or is_other_service:
            return False
        paths = ["/".join(parts) for parts in theirs.interpretations()]
        if theirs.scheme == "file":  # A link in a denied folder is denied, wherever it leads.
            paths.append("/".join(_parts(Path(theirs.path).as_posix())))
        else:
            paths += [re.sub(_POSSIBLE_ROUTE, "", path) for path in paths]
        wanted = "".join(f"{part}/" for part in ours.top())
        return any(_matches(f"{path}/".casefold(), f"{wanted}*".casefold()) for path in paths)

    def surely_means(self, address: str) -> bool:
        """Whether every interpretation of an address matches, at the same port and by no weaker transport."""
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
        return all(
            len(parts) >= len(wanted) and all(map(_matches, parts, wanted)) for parts in theirs.interpretations()
        )


def _parsed(address: str) -> _CanonicalAddress | None:
    """Returns None for an address that cannot be understood. Any rule may mean it, and none surely does."""
    try:
        return _CanonicalAddress.parse(address)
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


def _is_same_host(pattern: _CanonicalAddress, address: _CanonicalAddress) -> bool:
    return bool(pattern.host) == bool(address.host) and _matches(address.host, pattern.host)


def _matches(text: str, pattern: str) -> bool:
    """Like a shell's matching, where only `*` is special."""
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))


KeyKind = Literal["certificate", "allowed_signers"]

_VERSION = 1
_KEY_KINDS: tuple[KeyKind, ...] = ("certificate", "allowed_signers")
_LARGEST_KEY_FILE = 16 * MIB


class SignedRule(NamedTuple):
    """The skills of the sources that match `pattern` must be signed by one of `keys`."""

    file: Path
    pattern: Pattern
    kind: KeyKind
    key_file: Path
    keys: bytes

    def refusal(self, pin: str, reason: str, hint: str = "") -> SkillError:
        rule = f'signed "{self.pattern.text}"'
        message = f"{pin} is refused by the rule {rule} in {self.file}: {reason}."
        usual_hint = f"Use a revision that is signed by a key in {self.key_file}."
        return _denied_error(message, hint or usual_hint, self.file, rule, pin)


class Rules(NamedTuple):
    """One file's `[policy]`."""

    file: Path
    allow: Sequence[Pattern] | None
    """None allows every source, and an empty list allows none."""
    deny: Sequence[Pattern]
    signed: Sequence[SignedRule]

    def check_not_denied(self, address: str, reached_from: str | None = None) -> None:
        for pattern in self.deny:
            if pattern.may_mean(address):
                rule = f'deny "{pattern.text}"'
                subject = f"{reached_from} leads to {address}, which" if reached_from else address
                message = f"{subject} is refused by the rule {rule} in {self.file}."
                hint = "Use a skill from another source."
                raise _denied_error(message, hint, self.file, rule, reached_from or address)

    def check_allowed(self, address: str) -> None:
        if self.allow is None or any(pattern.surely_means(address) for pattern in self.allow):
            return
        message = f"{address} is refused by the rule allow in {self.file}, which does not list it."
        allowed = ", ".join(pattern.text for pattern in self.allow) or "only the starter skills and a project's own"
        hint = f"Use a source that it allows: {allowed}."
        raise _denied_error(message, hint, self.file, "allow", address)


def read_file(path: Path) -> Rules:
    """Reads the config, or the file that CANARCHY_SKILLS_POLICY names. It must have the table."""
    if not path.is_file():
        hint = "Put the policy file at the path in CANARCHY_SKILLS_POLICY."
        message = f"The policy {path} is missing or is not a file, so no skill can be used."
        raise SkillError(Code.CONFIG_INVALID, message, hint, path=str(path))
    file = TomlFile.read(path)
    file.check_version(_VERSION)
    for key in ("allow", "deny", "signed"):
        if key in file.values:
            raise file.invalid(f"{key} is outside the [policy] table", key, hint=f"Move {key} under a [policy] line.")
    if "policy" not in file.values:
        raise file.invalid("there is no [policy] table", hint="Add a [policy] line, which alone allows every source.")
    return _read(file, None)


def read_manifest(path: Path, project_root: Path | None) -> Rules | None:
    """Reads a `skills.toml`. A project's may be untrusted, so its keys must be inside `project_root`."""
    file = TomlFile.read(path)
    return _read(file, project_root) if "policy" in file.values else None


def _read(file: TomlFile, project_root: Path | None) -> Rules:
    table = file.top.table("policy").with_only("allow", "deny", "signed")
    allow = [_pattern(table, "allow", text) for text in table.texts("allow")]
    signed = [rule for each in table.tables("signed") for rule in _signed_rules(each, project_root)]
    deny = [_pattern(table, "deny", text) for text in table.texts("deny")]
    return Rules(file.path, allow if "allow" in table.values else None, deny, signed)


def _pattern(table: Table, key: str, text: str) -> Pattern:
    try:
        return Pattern.parse(text, table.file.path.parent)
    except ValueError:
        hint = "Write github:OWNER/*, https://HOST/PATH or ./FOLDER, with no skill or revision after it."
        raise table.invalid(f"{text!r} is not a pattern of sources", key, hint=hint) from None


def _signed_rules(table: Table, project_root: Path | None) -> Iterator[SignedRule]:
    """Reads one `[[policy.signed]]`. One with both kinds of key asks for both signatures."""
    keys = table.with_only("source", *_KEY_KINDS).values
    kinds = [kind for kind in _KEY_KINDS if kind in keys]
    if "source" not in keys or not kinds:
        raise table.invalid("a signed rule needs a source, and a certificate or allowed_signers")
    pattern = _pattern(table, "source", table.get("source", ""))
    for kind in kinds:
        written = table.get(kind, "")
        path = absolute(table.file.path.parent / os.path.expanduser(written.replace("\0", "")))
        if project_root and not Path(os.path.realpath(path)).is_relative_to(project_root):
            hint = "Keep a project's keys in the project."
            raise table.invalid(f"{written} is outside the project", kind, hint=hint)
        if not path.is_file() or path.stat().st_size > _LARGEST_KEY_FILE:
            hint = "Correct the path, which is relative to this file's folder."
            raise table.invalid(f"{path} is missing, or is not a key file", kind, hint=hint)
        yield SignedRule(table.file.path, pattern, kind, path, path.read_bytes())


def _denied_error(message: str, hint: str, file: Path, rule: str, source: str) -> SkillError:
    return SkillError(Code.POLICY_DENIED, message, hint, rule=redact(rule), path=str(file), source=redact(source))

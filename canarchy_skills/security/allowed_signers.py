"""Reads OpenSSH's allowed_signers file, as ssh-keygen(1) describes it: `PRINCIPALS [OPTIONS] TYPE KEY [COMMENT]`."""

from __future__ import annotations

import base64
import math
import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.text import decode
from canarchy_skills.security.policy_file import SignedRule

_OPTION = r'(?i:cert-authority|(?:namespaces|valid-after|valid-before)="[^"]*")'
_LINE = re.compile(
    rf'(?P<principals>"[^"]+"|[^\s"]+)\s+(?:(?P<options>{_OPTION}(?:,{_OPTION})*)\s+)?'
    r"(?P<type>(?:ssh|ecdsa|sk)-\S+)\s+(?P<key>\S+)(?:\s.*)?"
)
_TIME_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class AllowedSigner(NamedTuple):
    """One line of the file."""

    principals: str
    """Patterns of the names that the key may sign as."""
    key: bytes
    is_authority: bool
    """Whether the key signs other keys' certificates, and nothing itself."""
    namespaces: str
    valid_after: float
    valid_before: float


def read(rule: SignedRule) -> list[AllowedSigner]:
    signers = []
    number = 1
    try:
        for number, line in enumerate(decode(rule.keys).split("\n"), 1):  # noqa: B007 (the error names it)
            if line.strip() and not line.lstrip().startswith("#"):
                signers.append(_parse(line.strip()))
    except (ValueError, KeyError, OverflowError, OSError):
        message = f"{rule.key_file}:{number}: this is not a line of an allowed_signers file."
        hint = "Write a name, any options, and then the public key, as in: ana@example.com ssh-ed25519 AAAA…"
        raise SkillError(Code.CONFIG_INVALID, message, hint, path=str(rule.key_file), line=number) from None
    return signers


def matches(name: str, patterns: str) -> bool:
    """Whether a name matches a list such as `*@example.com,!guest@*`. A pattern after a `!` overrules the others."""
    globs = patterns.replace("[", "[[]").split(",")
    if any(fnmatchcase(name, glob[1:]) for glob in globs if glob.startswith("!")):
        return False
    return any(fnmatchcase(name, glob) for glob in globs if not glob.startswith("!"))


def _parse(line: str) -> AllowedSigner:
    match = _LINE.fullmatch(line)
    if not match:
        raise ValueError(line)
    key = base64.b64decode(match["key"], validate=True)
    if not key[4:].startswith(match["type"].encode()):
        raise ValueError("the key is of another type")
    pairs = re.findall(r'([\w-]+)(?:="([^"]*)")?', match["options"] or "")
    options = {name.lower(): value for name, value in pairs}
    if len(options) != len(pairs):
        raise ValueError("an option is repeated")
    return AllowedSigner(
        principals=match["principals"].strip('"'),
        key=key,
        is_authority="cert-authority" in options,
        namespaces=options.get("namespaces", "*"),
        valid_after=_time(options["valid-after"]) if "valid-after" in options else 0,
        valid_before=_time(options["valid-before"]) if "valid-before" in options else math.inf,
    )


def _time(text: str) -> float:
    """Reads `YYYYMMDD[HHMM[SS]]`, which is local time unless Z or UTC follows."""
    digits = re.sub("(?i)(Z|UTC)$", "", text)
    moment = datetime.strptime(digits, _TIME_FORMATS[len(digits)])
    if digits != text:
        moment = moment.replace(tzinfo=UTC)
    return moment.timestamp()

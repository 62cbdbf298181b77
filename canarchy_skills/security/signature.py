"""Who signed a skill, and the signed parts of Git's commits and tags. Nothing here needs `cryptography`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

OMS_FILE = "skill.oms.sig"


@dataclass(frozen=True)
class Signature:
    """Who signed a skill. Unless a rule had it checked, that is only what the signature claims."""

    kind: Literal["files", "commit", "tag"]
    """What was signed."""
    signer: str | None
    is_checked: bool


class SignatureError(Exception):
    """A signature is missing or invalid. The text says why, to follow a colon."""


_BEGIN = b"-----BEGIN SSH SIGNATURE-----"


class SignedObject(NamedTuple):
    kind: Literal["commit", "tag"]
    payload: bytes
    armored: bytes
    """The signature, between its BEGIN and END lines."""

    @classmethod
    def of_commit(cls, data: bytes, commit_id: str) -> SignedObject | None:
        """Returns None unless the commit has an SSH signature: a header whose further lines start with a space."""
        own_header = b"gpgsig " if len(commit_id) == 40 else b"gpgsig-sha256 "
        header, separator, message = data.partition(b"\n\n")
        fields = re.split(rb"\n(?! )", header)
        signatures = [field.removeprefix(own_header) for field in fields if field.startswith(own_header)]
        if len(signatures) != 1 or not signatures[0].startswith(_BEGIN):
            return None
        signed_fields = [field for field in fields if not field.startswith((b"gpgsig ", b"gpgsig-sha256 "))]
        return cls("commit", b"\n".join(signed_fields) + separator + message, signatures[0])

    @classmethod
    def of_tag(cls, data: bytes) -> SignedObject | None:
        """Returns None unless the tag has an SSH signature, which ends its message."""
        payload, found, rest = data.rpartition(b"\n" + _BEGIN)
        return cls("tag", payload + b"\n", _BEGIN + rest) if found else None

    @property
    def time(self) -> int:
        """When its committer or tagger says that it was made, or 0. Git judges a key as of then."""
        role = b"committer" if self.kind == "commit" else b"tagger"
        date = re.search(rb"> (\d{1,18}) [-+]\d+$", _field(self.payload, role))
        return int(date[1]) if date else 0


def name_in_tag(data: bytes) -> str:
    """Returns the name inside a tag. It is signed, and the name of the ref that leads to it is not."""
    return _field(data, b"tag").decode(errors="replace")


def _field(data: bytes, name: bytes) -> bytes:
    header = data.partition(b"\n\n")[0]
    match = re.search(rb"(?m)^%b (.*)$" % name, header)
    return match[1] if match else b""

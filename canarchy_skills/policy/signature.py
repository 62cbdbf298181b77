"""What the two kinds of signature share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

OMS_FILE = "skill.oms.sig"


@dataclass(frozen=True)
class Signature:
    """Who signed a skill. Unless a rule had it checked, that is only what the signature claims."""

    kind: Literal["files", "commit", "tag"]
    """What was signed."""
    signer: str | None
    is_checked: bool


class SignatureError(Exception):
    """A signature is missing or does not hold. The text says why, to follow a colon."""

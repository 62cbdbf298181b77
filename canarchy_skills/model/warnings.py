"""What a warning or an error says of its kind, so that hundreds like it can be summed up."""

from __future__ import annotations

from typing import NamedTuple

NAMES = "NAME..."
"""In a kind's hint, this stands for the names of all the skills that are summed up."""


class MessageKind(NamedTuple):
    """What like warnings or like errors have in common."""

    summary: str
    """What follows the number of skills, such as `skills have a new licence`. If empty, the first message is shown."""
    hint: str = "Add --json to list them."
    """One action that works for all of them."""
    is_severe: bool = False


class KindedWarning(NamedTuple):
    """A warning that may be summed up with others of its kind. A user's `warn` callback gets only its text."""

    text: str
    kind: MessageKind
    subject: str = ""
    """The skill that it is about, if any."""
    brief: str = ""
    """What a person reads in place of `text`, if anything. Several warnings may share it."""

"""How a step of a command reports that it failed for one skill, and goes on with the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from canarchy_skills.model.errors import Code, Fault, SkillError
from canarchy_skills.model.wording import first_few

MOST_NAMED = 5
"""The most skills that an error or its hint names, where it can do with fewer."""

SkillFailure = tuple[str, SkillError]
"""An installed name and its error, as in the items of `Failures`. A skill may have one for each of its folders."""


class LocalEdits(SkillError):
    """The user's files are in a folder that would be replaced or removed.

    With `can_be_kept`, its hint says how to keep them in place. Otherwise the way on is `--force`.
    """

    def __init__(self, message: str, hint: str, *, can_be_kept: bool, **detail: object) -> None:
        super().__init__(Code.CONFLICT, message, hint, **detail)
        self.can_be_kept = can_be_kept


def raise_if_any(errors: Iterable[SkillError]) -> None:
    """Raises one error with each distinct fault of these errors, if there are any."""
    faults = {identity(fault): fault for error in errors for fault in error.faults}
    if faults:
        raise SkillError.of(faults.values())


def identity(fault: Fault) -> tuple[str, str, str]:
    """Returns what is equal for one fault that several skills ran into, each with an error of its own.

    A message names whatever its `detail` is about, so faults that read the same differ in nothing else.
    """
    return fault.code, fault.message, fault.hint


def faults_for(name: str, error: SkillError) -> list[Fault]:
    """Returns an error's faults as those of one skill."""
    return [with_skill_names(fault, [name]) for fault in error.faults]


def with_skill_names(fault: Fault, names: Sequence[str]) -> Fault:
    """Returns the fault with the skills that it concerns in its message and its detail."""
    subject = first_few(names, MOST_NAMED)
    message = fault.message if fault.subject == subject else f"{subject}: {fault.message}"
    return replace(fault, message=message, names=names, detail={"skills": names, **fault.detail})

"""How any step of a command says that an error concerns some skills, and not the whole project.

Raise `Trouble`, or run one skill's part of a step inside `blaming`. `holding.py` does the rest.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from canarchy_skills.model.errors import Fault, SkillError

PASS_YES = "Pass --yes to agree."
"""The end of a hint about consent. `holding.py` replaces it with the whole command to run."""


class Trouble(SkillError):
    """An error that holds back the skills in `by_skill`, which has each one's faults by its installed name."""

    def __init__(self, by_skill: Mapping[str, Sequence[Fault]]) -> None:
        faults: list[Fault] = []
        for skill_faults in by_skill.values():
            faults += [fault for fault in skill_faults if fault not in faults]
        first = faults[0]
        super().__init__(first.code, first.message, first.hint, **first.detail)
        self.faults = tuple(faults)
        self.by_skill = by_skill

    @classmethod
    def shared(cls, error: SkillError, names: Iterable[str]) -> Trouble:
        """Returns one error as the trouble of all these skills."""
        return cls(dict.fromkeys(names, error.faults))


@contextmanager
def blaming(*names: str) -> Iterator[None]:
    """Makes an error in the block the trouble of these skills, unless it names its own."""
    try:
        yield
    except Trouble:
        raise
    except SkillError as error:
        raise Trouble.shared(error, names) from None


def with_skill_names(fault: Fault, names: Sequence[str]) -> Fault:
    """Returns the fault with the skills that it concerns in its message and its detail."""
    subject = ", ".join(names)
    is_named_already = fault.message.startswith((f"{subject} ", f"{subject}: ", f"{subject}'s "))
    message = fault.message if is_named_already else f"{subject}: {fault.message}"
    return fault._replace(message=message, detail={"skills": names, **fault.detail})

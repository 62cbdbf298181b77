"""A problem, with the file that has it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from canarchy_skills.formats.base import Problem
from canarchy_skills.model.errors import Fault


class Located(NamedTuple):
    path: str
    """The file's path in the source."""
    problem: Problem


def located(faults: Iterable[Fault], path: str) -> list[Located]:
    """Returns faults as an author's problems. One with a file and a line keeps them, and any other is put at `path`."""
    problems = []
    for fault in faults:
        detail = fault.detail
        # Users are told to ask the marketplace's owner, and an author is that owner.
        hint = "Correct it in the marketplace's file." if detail.get("in_marketplace") else fault.hint
        place = f"{detail.get('path')}:{detail.get('line')}: "
        if fault.message.startswith(place):
            problem = Problem(fault.code, fault.message.removeprefix(place), hint, detail.get("field"), detail["line"])
            problems.append(Located(detail["path"], problem))
        else:
            problems.append(Located(path, Problem(fault.code, fault.message, hint)))
    return problems

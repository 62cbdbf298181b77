"""`validate`: runs the checks of every kind of package, and makes one report of their results."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import NamedTuple

from canarchy_skills.authoring.file_checks import Result
from canarchy_skills.authoring.local_source import LocalSource, open_local_source
from canarchy_skills.disk.files import StrPath
from canarchy_skills.library import Library
from canarchy_skills.model.errors import Fault, SkillError
from canarchy_skills.model.package import every_kind, kind_of
from canarchy_skills.model.protocols import Progress
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.model.wording import command_hint


class Checked(NamedTuple):
    """One skill or plugin that was checked, with the formats that it has a manifest in."""

    name: str
    path: str
    formats: Sequence[str]
    is_valid: bool


@dataclass(frozen=True)
class Report:
    """The skills and plugins that `validate` checked, and their errors."""

    count: int
    """Of the skills."""
    skills: Sequence[Checked]
    plugins: Sequence[Checked]
    faults: Sequence[Fault] = field(repr=False)


def validate(library: Library, paths: Sequence[StrPath], *, strict: bool = False) -> Report:
    """Checks the skills and plugins at `paths`. Warnings go to `library.warn` or, with `strict`, are faults too."""
    tally = _Tally(strict)
    with library.session() as session:
        for path in paths:
            try:
                tally.check(open_local_source(session, path), library.progress)
            except SkillError as error:
                tally.errors.update((fault.message, fault) for fault in error.faults)
    errors = list(tally.errors.values())
    warnings = list(tally.warnings.values())
    if len(tally.skills) > 1:  # The author of one skill has asked for each of its problems.
        errors = list(_with_kinds(errors))
        warnings = list(_with_kinds(warnings, "skills have warnings" if errors else ""))
    for warning in warnings:
        text = f"{warning.message} {warning.hint}".strip()
        library.warn(KindedWarning(text, warning.kind, warning.names[0]) if warning.kind else text)
    return Report(len(tally.skills), list(tally.skills.values()), list(tally.plugins.values()), errors)


class _Tally:
    """What has been checked so far."""

    def __init__(self, is_strict: bool) -> None:
        self._is_strict = is_strict
        self.skills: dict[str, Checked] = {}
        self.plugins: dict[tuple[str, str], Checked] = {}
        # Both are keyed by their message, since one file may be met in several formats, skills and arguments.
        self.errors: dict[str, Fault] = {}
        self.warnings: dict[str, Fault] = {}

    def check(self, source: LocalSource, progress: Progress) -> None:
        checks = dict.fromkeys(import_module(kind.checks) for kind in every_kind())
        results = [result for check in checks for result in check.results(source, progress)]
        if not results:
            raise source.no_skill_error()
        for result in results:
            self._add(source, result)

    def _add(self, source: LocalSource, result: Result) -> None:
        path = source.display_path(result.path)
        is_valid = True
        for problem in result.problems:
            fault = replace(problem.at(source.display_path(problem.path)).fault(), names=[path])
            if problem.code or self._is_strict:
                self.errors[fault.message] = fault
                is_valid = False
            else:
                self.warnings[fault.message] = fault
        row = Checked(result.name, path, [result.format], is_valid)
        if kind_of(result.format).claims_folder:
            self.skills[path] = _merged(self.skills.get(path, row), row)
        else:
            self.plugins[path, row.name] = row


def _with_kinds(faults: Iterable[Fault], one_summary: str = "") -> Iterator[Fault]:
    """Gives a kind to each error that has a summary, and to each warning. `one_summary` makes all warnings alike."""
    first_paths: dict[str, str] = {}
    for fault in faults:
        problem = fault.problem
        if not problem or not fault.names:
            yield fault
        elif problem.code:
            yield replace(fault, kind=MessageKind(problem.summary, problem.hint) if problem.summary else None)
        else:
            place = "frontmatter" if problem.field else "other"
            summary = one_summary or problem.summary or f"skills have {place} warnings"
            yield replace(fault, kind=_warning_kind(summary, first_paths.setdefault(summary, fault.names[0])))


def _warning_kind(summary: str, example: str) -> MessageKind:
    """Returns a kind whose hint validates the skill at `example` alone, unless that is inside an archive."""
    if os.path.isdir(example):
        return MessageKind(summary, f"See {command_hint('validate', example)}.")
    return MessageKind(summary)


def _merged(first: Checked, second: Checked) -> Checked:
    """Returns one row for two manifests of the same skill."""
    formats = list(dict.fromkeys([*first.formats, *second.formats]))
    return Checked(first.name, first.path, formats, first.is_valid and second.is_valid)

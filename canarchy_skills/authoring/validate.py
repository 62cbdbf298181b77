"""`validate`: runs the checks of every kind of package, and makes one report of their results."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import NamedTuple

from canarchy_skills.authoring.file_checks import Result
from canarchy_skills.authoring.local_source import open_local_source
from canarchy_skills.disk.files import StrPath
from canarchy_skills.library import Library
from canarchy_skills.model.errors import Fault, SkillError
from canarchy_skills.model.package import every_kind, kind_of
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
    skills: dict[str, Checked] = {}
    plugins: dict[tuple[str, str], Checked] = {}
    # Both are keyed by their text, since one file may be met in several formats, skills and arguments.
    faults: dict[str, Fault] = {}
    warnings: dict[str, Fault] = {}
    checks = dict.fromkeys(import_module(kind.checks) for kind in every_kind())
    with library.session() as session:
        for path in paths:
            try:
                source = open_local_source(session, path)
                results: list[Result] = [
                    result for check in checks for result in check.results(source, library.progress)
                ]
                if not results:
                    raise source.no_skill_error()
            except SkillError as error:
                faults.update((fault.message, fault) for fault in error.faults)
                continue
            for result in results:
                is_valid = True
                shown = source.display_path(result.path)
                for problem in result.problems:
                    fault = replace(problem.at(source.display_path(problem.path)).fault(), names=[shown])
                    if problem.code or strict:
                        faults[fault.message] = fault
                        is_valid = False
                    else:
                        warnings[f"{fault.message} {fault.hint}".strip()] = fault
                row = Checked(result.name, shown, [result.format], is_valid)
                if not kind_of(result.format).claims_folder:
                    plugins[row.path, row.name] = row
                else:
                    skills[row.path] = _merged(skills.get(row.path, row), row)
    errors = list(faults.values())
    cautions = list(warnings.values())
    if len(skills) > 1:  # The author of one skill has asked for each of its problems.
        errors = list(_with_kinds(errors))
        cautions = list(_with_kinds(cautions))
    for text, fault in zip(warnings, cautions, strict=True):
        library.warn(KindedWarning(text, fault.kind, fault.names[0]) if fault.kind else text)
    return Report(len(skills), list(skills.values()), list(plugins.values()), errors)


def _with_kinds(faults: Iterable[Fault]) -> Iterator[Fault]:
    """Gives a kind to each warning, and to each error that has a summary. A warning's hint shows one skill's."""
    kinds: dict[str, MessageKind] = {}
    for fault in faults:
        problem = fault.problem
        if not problem or not fault.names:
            yield fault
        elif problem.code:
            yield replace(fault, kind=MessageKind(problem.summary, problem.hint) if problem.summary else None)
        else:
            summary = problem.summary or f"skills have {'frontmatter' if problem.field else 'other'} warnings"
            if summary not in kinds:
                first = fault.names[0]
                kind = MessageKind(summary, f"See {command_hint('validate', first)}.")
                kinds[summary] = kind if os.path.isdir(first) else MessageKind(summary)  # Else it is in an archive.
            yield replace(fault, kind=kinds[summary])


def _merged(first: Checked, second: Checked) -> Checked:
    """Returns one row for two manifests of the same skill."""
    formats = list(dict.fromkeys([*first.formats, *second.formats]))
    return Checked(first.name, first.path, formats, first.is_valid and second.is_valid)

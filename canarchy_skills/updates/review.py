"""Tells the user what a change brings, and asks before installing a dependency or an autorun."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.library.delivery import cautions
from canarchy_skills.model.errors import ConsentRequired, SkillError
from canarchy_skills.model.protocols import Confirm, Warn
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.model.wording import command_hint, counted, first_few
from canarchy_skills.updates.change import Change

if TYPE_CHECKING:
    from canarchy_skills.security.findings import Finding

_ABILITIES = ("script", "allowed-tools", "system-prompt")
_MOST_DESCRIBED = 3
_NEW_LICENSE = MessageKind("skills have a new licence")
_WORDS = {
    "hook": "hooks",
    "mcp-server": "MCP servers",
    "lsp-server": "LSP servers",
    "monitor": "monitors",
    "runs-at-load": "commands that run as it loads",
    "allowed-tools": "tool permissions",
    "system-prompt": "text for every prompt",
}


class Refusal(NamedTuple):
    """The changes that needed consent and did not get it."""

    error: SkillError
    changes: Sequence[Change]


def review(
    changes: Sequence[Change], warn: Warn, confirm: Confirm | None, command: Callable[..., str] | None = None
) -> Refusal | None:
    """Warns of risks, asks, and warns of what the agreed changes gain. With no `confirm`, nothing needs consent."""
    for change in changes:
        warn_of_risks(change, warn)
        warn_of_severe(change, change.findings if change.action else (), warn, command)
    refusal = ask_consent(changes, (), confirm) if confirm else None
    for change in changes:
        if not refusal or change not in refusal.changes:
            warn_of_gains(change, warn, command)
    return refusal


def warn_of_risks(change: Change, warn: Warn) -> None:
    """Warns of what the user should know before agreeing."""
    name = change.name
    for caution in cautions(change.new_skill) if change.new_skill else ():
        warn(caution)
    if change.license_change:
        warn(KindedWarning(f"The licence of {name} has changed{change.license_change}.", _NEW_LICENSE, name))


def warn_of_severe(
    change: Change, findings: Iterable[Finding], warn: Warn, command: Callable[..., str] | None = None
) -> None:
    """Warns of those findings that are severe. A person reads one line for the skill, with the command to run."""
    name = change.name
    severe = [finding for finding in findings if finding.severity == "severe"]
    if not severe:
        return
    places = first_few([f"{finding.kind} at {finding.place}" for finding in severe], 1)
    brief = f"{name} has {places}. Run {_audit_of(change, command)}."
    # With no project, no one command shows them all.
    summary, hint = ("skills have severe findings", f"Run {command('audit')}.") if command else ("", "")
    for finding in severe:
        text = f"{name} has a severe finding, {finding.kind} at {finding.place}: {finding.detail}"
        warn(KindedWarning(text, MessageKind(summary, hint, is_severe=True), name, brief))


def warn_of_gains(change: Change, warn: Warn, command: Callable[..., str] | None = None) -> None:
    """Warns of the new scripts, permissions and autoruns. `command` words a command for the project that has them."""
    abilities = {finding._replace(line=None) for finding in change.new_findings if finding.kind in _ABILITIES}
    kinds = [finding.kind for finding in abilities] + [autorun.kind for autorun in change.autoruns]
    if kinds:
        verb = "gains" if change.old else "brings"
        audit = _audit_of(change, command)
        what = "what agents run automatically" if change.autoruns else "scripts or permissions"
        kind = MessageKind(f"skills bring {what}")
        if command:
            kind = kind._replace(hint=f"See {command('audit')}.")
        warn(KindedWarning(f"{change.name} {verb} {_in_words(kinds)}. See {audit}.", kind, change.name))


def ask_consent(changes: Sequence[Change], dependencies: Sequence[Change], confirm: Confirm) -> Refusal | None:
    """Asks one question about the new `dependencies` and the autoruns of `changes`, if there are any."""
    with_autoruns = [change for change in changes if change.autoruns]
    questions = []
    if dependencies:
        questions.append(f"install {counted(len(dependencies), 'more skill')}")
    if with_autoruns:
        questions.append("let agents run these automatically")
    items = [*map(_with_source, dependencies), *(item for change in with_autoruns for item in _autorun_items(change))]
    if not questions or confirm(f"{', and '.join(questions).capitalize()}?", items):
        return None
    return Refusal(_consent_error(dependencies, with_autoruns), [*dependencies, *with_autoruns])


def _autorun_items(change: Change) -> Iterator[str]:
    """Yields a heading and an outline for each kind of autorun in each file."""
    for (kind, path), runs in groupby(change.autoruns + change.named_autoruns, key=lambda run: (run.kind, run.path)):
        yield "\n".join([f"{change.name}: {kind} in {path}", *(line for run in runs for line in run.outline)])


def _consent_error(dependencies: Sequence[Change], with_autoruns: Sequence[Change]) -> SkillError:
    sentences = []
    if dependencies:
        sentences.append(f"Without --no-deps, this also installs {', '.join(map(_with_source, dependencies))}.")
    described = with_autoruns[:_MOST_DESCRIBED]
    for change in described:
        paths = first_few(list(dict.fromkeys(run.path for run in change.autoruns)), 5)
        kinds = _in_words(run.kind for run in change.autoruns)
        verb = "would change, and has" if change.old else "has"
        sentences.append(f"{change.name} {verb} {kinds} in {paths}.")
    if described:
        sentences.append(f"An agent runs those automatically, and {_audit_command(described)} shows them.")
    if others := [change.name for change in with_autoruns[_MOST_DESCRIBED:]]:
        sentences.append(f"Agents would also run parts of {first_few(others)}. Add --json to list them.")
    runs = [
        {"skill": change.name, "kind": run.kind, "path": run.path, "line": run.line}
        for change in with_autoruns
        for run in change.autoruns
    ]
    versions = {change.name: change.version for change in (*dependencies, *with_autoruns)}
    skills = [{"name": name, "source_ref": new.source_ref, "pin": new.text} for name, new in versions.items()]
    error = ConsentRequired(" ".join(sentences), skills=skills, runs=runs)
    return error if dependencies else error.amended(subject=with_autoruns[0].name)


def _audit_of(change: Change, command: Callable[..., str] | None) -> str:
    """Returns the command that audits a skill: by its name in a project that has it, or else by its pin."""
    return command("audit", change.name) if command else _audit_command([change])


def _audit_command(changes: Sequence[Change]) -> str:
    return command_hint("audit", *(change.new_skill.pin for change in changes if change.new_skill))


def _with_source(change: Change) -> str:
    return f"{change.name} from {change.version.source_ref}"


def _in_words(kinds: Iterable[str]) -> str:
    """Returns a phrase such as "2 scripts, hooks and tool permissions"."""
    counts = Counter(kinds)
    words = [word for kind, word in _WORDS.items() if counts[kind]]
    if counts["script"]:
        words.insert(0, counted(counts["script"], "script"))
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last

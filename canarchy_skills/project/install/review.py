"""Tells the user what incoming skills can do, and asks before installing a dependency or what runs by itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from canarchy_skills.formats.autorun import Autorun, files_that_may_run
from canarchy_skills.formats.findings import Finding, findings_in
from canarchy_skills.formats.installed_autorun import installed_autoruns
from canarchy_skills.library.cautions import cautions
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.licenses import license_files
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.text.printable import excerpt
from canarchy_skills.model.text.wording import command_hint, counted
from canarchy_skills.project.approvals import Confirm
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.install.activation import Activation
from canarchy_skills.project.install.changes import Options
from canarchy_skills.project.resolution import ResolvedSkill
from canarchy_skills.project.state import State
from canarchy_skills.project.trouble import PASS_YES, Trouble, blaming
from canarchy_skills.project.workspace import Workspace

_WORDS = {
    "hook": "hooks",
    "mcp-server": "MCP servers",
    "lsp-server": "LSP servers",
    "monitor": "monitors",
    "runs-at-load": "commands that run as it loads",
    "allowed-tools": "tool permissions",
    "system-prompt": "text for every prompt",
}


class Incoming(NamedTuple):
    """A skill that is being added or updated, or whose new copy has more autoruns than its pin."""

    entry: LockEntry
    fetched: Fetched
    is_update: bool
    severe: Sequence[Finding]
    autoruns: Sequence[Autorun]
    """Those that are new or changed."""
    gains: Sequence[str]
    """The kind of each script, tool permission, prompt text and autorun that is new."""
    license_change: str
    """How its licence has changed, as the end of a sentence. Empty if it has not."""


def review(
    state: State,
    fetcher: Fetcher,
    skills: Sequence[ResolvedSkill],
    dependencies: Sequence[LockEntry],
    activations: Sequence[Activation],
    options: Options,
) -> None:
    """Warns about `skills`, and gets consent to `dependencies` and to whatever runs by itself. A dry run only warns."""
    limits = fetcher.library.settings.limits
    by_name = {}
    for skill in skills:
        name = skill.entry.name
        is_update = name in state.lock and state.lock[name].source_ref == skill.entry.source_ref
        with blaming(name):
            old = fetcher.try_fetch(state.lock[name]) if is_update else None
            by_name[name] = examine(skill.entry, skill.fetched, old, limits, is_update=is_update)
    for entry, fetched, activated in activations:
        unchanged = Incoming(entry, fetched, is_update=True, severe=(), autoruns=(), gains=(), license_change="")
        by_name[entry.name] = _with_autoruns(by_name.get(entry.name, unchanged), activated)
    incoming = list(by_name.values())
    warn_of_risks(incoming, fetcher.library.warn)
    if not options.dry_run:
        require_consent(incoming, dependencies, options.agrees)
    # After a dry run, a skill's name still means the old pin or none, so hints give the new pin.
    warn_of_gains(incoming, fetcher.library.warn, None if options.dry_run else state.workspace)


def _with_autoruns(skill: Incoming, autoruns: Sequence[Autorun]) -> Incoming:
    listed = {autorun.action for autorun in skill.autoruns}
    more = [autorun for autorun in autoruns if autorun.action not in listed]
    return skill._replace(autoruns=[*skill.autoruns, *more], gains=[*skill.gains, *(run.kind for run in more)])


def warn_of_risks(incoming: Sequence[Incoming], warn: Warn) -> None:
    """Warns of what the user should know before agreeing."""
    for skill in incoming:
        for caution in cautions(skill.fetched):
            warn(caution)
        if skill.license_change:
            warn(f"The licence of {skill.entry.name} has changed{skill.license_change}.")
        for finding in skill.severe:
            warn(f"{skill.entry.name} has a severe finding, {finding.kind} at {finding.place}: {finding.detail}")


def warn_of_gains(incoming: Sequence[Incoming], warn: Warn, workspace: Workspace | None) -> None:
    """Warns of what is new in each skill. The hint names it as `workspace` installs it, or else by its pin."""
    for skill in incoming:
        if skill.gains:
            name = skill.entry.name
            audit = workspace.command("audit", name) if workspace else command_hint("audit", skill.fetched.pin)
            verb = "gains" if skill.is_update else "brings"
            warn(f"{name} {verb} {_in_words(skill.gains)}. See {audit}.")


def require_consent(incoming: Sequence[Incoming], dependencies: Sequence[LockEntry], confirm: Confirm) -> None:
    """Puts one question for the dependencies and for all that runs by itself. Raises unless the user agrees."""
    self_running = [skill for skill in incoming if skill.autoruns]
    questions = []
    if dependencies:
        questions.append(f"install {counted(len(dependencies), 'more skill')}")
    if self_running:
        questions.append("let agents run these by themselves")
    if not questions:
        return
    items = [_with_source(entry) for entry in dependencies]
    for skill in self_running:
        for autorun in skill.autoruns:
            items.append(f"{skill.entry.name}: {autorun.kind} in {autorun.path}: {autorun.excerpt}")
    if not confirm(f"{', and '.join(questions).capitalize()}?", items):
        entries = [*dependencies, *(skill.entry for skill in self_running)]
        raise Trouble.shared(_consent_error(dependencies, self_running), [entry.name for entry in entries])


def examine(entry: LockEntry, new: Fetched, old: Fetched | None, limits: Limits, *, is_update: bool) -> Incoming:
    """Returns what a skill can do that `old`, the version that it replaces, could not."""
    name = entry.name
    automatic = _autoruns(new, limits)
    findings = findings_in(name, new.skill, new.listing, new.read, automatic, limits)
    severe = [finding for finding in findings if finding.severity == "severe"]
    abilities = _abilities(findings)
    if old and abilities:
        abilities -= _abilities(findings_of(name, old, limits))
    if old and automatic:
        automatic = _changed_autoruns(old, new, automatic, limits)
    gains = [kind for kind, _, _ in abilities] + [autorun.kind for autorun in automatic]
    new_license = license_change(old, new) if old else ""
    return Incoming(entry, new, is_update, severe, automatic, gains, new_license)


def license_change(old: Fetched, new: Fetched) -> str:
    """Returns how the licence has changed, as the end of a sentence. Empty if it has not."""
    if old.skill.license != new.skill.license:
        return f" from {excerpt(old.skill.license or 'none')} to {excerpt(new.skill.license or 'none')}"
    old_texts = {file.sha256 for file in license_files(old.listing)}
    new_files = license_files(new.listing)
    if old_texts == {file.sha256 for file in new_files}:
        return ""
    if not new_files:
        return ": a file that held it is gone"
    return f": see {', '.join(file.path for file in new_files)}"


def findings_of(name: str, fetched: Fetched, limits: Limits) -> list[Finding]:
    """Returns what an audit finds in the files of a skill that is installed as `name`."""
    return findings_in(name, fetched.skill, fetched.listing, fetched.read, _autoruns(fetched, limits), limits)


def _abilities(findings: Sequence[Finding]) -> set[tuple[str, str | None, str]]:
    """Returns the scripts, tool permissions and prompt texts, without their lines, which any edit may move."""
    kinds = ("script", "allowed-tools", "system-prompt")
    return {(finding.kind, finding.path, finding.detail) for finding in findings if finding.kind in kinds}


def _autoruns(fetched: Fetched, limits: Limits) -> list[Autorun]:
    return installed_autoruns(fetched.skill, fetched.listing, fetched.read, limits)


def _changed_autoruns(old: Fetched, new: Fetched, current: list[Autorun], limits: Limits) -> list[Autorun]:
    """Returns the `current` autoruns that `old` lacks, or all of them if more than plain Markdown has changed."""
    for version, other in ((new, old), (old, new)):
        differing = set(version.listing).difference(other.listing)
        if files_that_may_run(current, differing, version.read):
            return current
    known = {autorun._replace(line=None) for autorun in _autoruns(old, limits)}
    return [autorun for autorun in current if autorun._replace(line=None) not in known]


def _consent_error(dependencies: Sequence[LockEntry], self_running: Sequence[Incoming]) -> SkillError:
    sentences = []
    if dependencies:
        sentences.append(f"This also installs {', '.join(map(_with_source, dependencies))}.")
    entries = {entry.name: entry for entry in dependencies}
    runs = []
    for skill in self_running:
        name = skill.entry.name
        entries[name] = skill.entry
        paths = ", ".join(dict.fromkeys(autorun.path for autorun in skill.autoruns))
        kinds = _in_words([autorun.kind for autorun in skill.autoruns])
        if skill.is_update:
            sentences.append(f"{name} would change, and has {kinds} in {paths}.")
        else:
            sentences.append(f"{name} has {kinds} in {paths}.")
        runs += [{"skill": name, "kind": run.kind, "path": run.path, "line": run.line} for run in skill.autoruns]
    if self_running:
        sentences.append("An agent runs those by itself.")
        audit = command_hint("audit", *(skill.fetched.pin for skill in self_running))
        hint = f"{audit} shows them. {PASS_YES}"
    else:
        hint = f"A skill that is added with --no-deps comes without them. {PASS_YES}"
    skills = [{"name": entry.name, "source_ref": entry.source_ref, "pin": entry.pin} for entry in entries.values()]
    return SkillError(Code.CONFIRMATION_REQUIRED, " ".join(sentences), hint, skills=skills, runs=runs)


def _with_source(entry: LockEntry) -> str:
    return f"{entry.name} from {entry.source_ref}"


def _in_words(kinds: Sequence[str]) -> str:
    """Returns a phrase such as "2 scripts, hooks and tool permissions"."""
    counts = Counter(kinds)
    words = [word for kind, word in _WORDS.items() if counts[kind]]
    if counts["script"]:
        words.insert(0, counted(counts["script"], "script"))
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last

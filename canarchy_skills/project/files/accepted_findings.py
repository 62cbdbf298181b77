"""`skills-audit.toml`: the findings that a project has read and accepted.

An entry has a hash of its line and not the line's number. So it outlasts edits elsewhere, and no edit of that line.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import tomlkit

from canarchy_skills.disk.files import write_atomically
from canarchy_skills.disk.toml import TomlFile
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.text import hidden_line, lenient_text, printable
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.security.findings import Finding
from canarchy_skills.security.scan import shell_lines

FILENAME = "skills-audit.toml"
_VERSION = 1
_HEADER = "Findings that this project has read and accepted. `skills audit --accept` writes this file."


class Acceptance(NamedTuple):
    """One accepted finding. The fields are the keys of its table."""

    skill: str
    kind: str
    severity: str
    path: str
    detail: str
    sha256: str


def read(workspace: Workspace) -> dict[str, list[Acceptance]]:
    """Returns the project's entries by skill."""
    path = workspace.file(FILENAME)
    way_out = f"Delete the file, so that {workspace.command('audit', '--accept')} can write it again."
    file = TomlFile(path, path.read_bytes() if path.is_file() else None, lambda: way_out)
    file.check_version(_VERSION)
    record: dict[str, list[Acceptance]] = {}
    for table in file.top.with_only("version", "accepted").tables("accepted"):
        table.with_only(*Acceptance._fields)
        entry = Acceptance(*(table.get(key, "") for key in Acceptance._fields))
        record.setdefault(entry.skill, []).append(entry)
    return record


def write(state: State, record: Mapping[str, Sequence[Acceptance]]) -> None:
    """Writes the entries of the skills that are still installed. With none, no file is started."""
    path = state.workspace.file(FILENAME)
    entries = sorted(entry for name in state.lock for entry in record.get(name, ()))
    document = tomlkit.document()
    document.add(tomlkit.comment(_HEADER))
    document["version"] = _VERSION
    if entries:
        document["accepted"] = [entry._asdict() for entry in entries]
    if entries or path.exists():
        write_atomically(path, document.as_string().encode(), durable=True)


def entries_for(findings: Sequence[Finding], fetched: Fetched) -> list[Acceptance]:
    """Returns the entries that accept a skill's severe findings and warnings."""
    return [entry for _, entry in _with_entries(findings, fetched) if entry]


def marked(findings: Sequence[Finding], fetched: Fetched, entries: Sequence[Acceptance]) -> list[Finding]:
    """Returns the findings, with those that the entries accept marked so. A further copy of an accepted line is new."""
    unused = Counter(entries)
    result = []
    for finding, entry in _with_entries(findings, fetched):
        if entry and unused[entry]:
            unused[entry] -= 1
            result.append(finding._replace(is_accepted=True))
        else:
            result.append(finding)
    return result


def _with_entries(findings: Sequence[Finding], fetched: Fetched) -> Iterator[tuple[Finding, Acceptance | None]]:
    """Yields each finding with the entry that would accept it. Mere information needs none."""
    file_hashes = {file.path: file.sha256 for file in fetched.listing}

    @cache
    def lines_of(path: str) -> dict[int, str]:
        return dict(shell_lines(lenient_text(fetched.read(path))))

    for finding in findings:
        if finding.severity == "info":
            yield finding, None
            continue
        path = finding.path or ""
        content = ""
        if path in file_hashes:
            content = _content(finding, lines_of(path).get(finding.line or 0), file_hashes[path])
        digest = sha256(content.encode())
        yield (
            finding,
            Acceptance(finding.skill, finding.kind, finding.severity, printable(path), finding.detail, digest),
        )


def _content(finding: Finding, line: str | None, file_hash: str) -> str:
    """Returns what an acceptance depends on: the finding's line or, if that does not show all of it, its file.

    This rule is part of the stored format. Change it, and what a project has accepted is new again.
    """
    if line is None:
        return file_hash
    if finding.kind == "hidden-text":
        return line.strip() if hidden_line(line) and "\ufffd" not in line else file_hash
    if finding.kind == "pipe-to-shell":
        return line.strip()
    # These may go on over more lines, which the entry's `detail` covers unless it was cut short.
    if finding.kind in ("allowed-tools", "runs-at-load") and not finding.detail.endswith("…"):
        return line.strip()
    return file_hash  # The definition of a hook or a server runs over many lines.

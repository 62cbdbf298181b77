"""Describes how a file changed, for a person who reviews an update.

Interpreters run files that are not clean UTF-8, so no stray byte may keep a line out of the diff.
"""

import codecs
from pathlib import PurePosixPath
from typing import NamedTuple

from canarchy_skills.formats.patch import FileContent
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.digest import File
from canarchy_skills.updates import edits

_SHELL_SUFFIXES = {".sh", ".bash", ".zsh", ".ksh", ".fish", ".command"}
_TEXT_SUFFIXES = {
    *_SHELL_SUFFIXES,
    *(".ps1", ".psm1", ".psd1", ".bat", ".cmd", ".vbs"),
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".rb", ".pl", ".php", ".lua", ".r", ".sql"),
    *(".md", ".txt", ".html", ".json", ".yaml", ".yml", ".toml"),
}


class FileDiff(NamedTuple):
    path: str
    status: str
    """added, removed or changed"""
    diff: str
    """A unified diff, or a sentence where there is no text to show."""


def file_diffs(name: str, old: Fetched | None, new: Fetched | None) -> list[FileDiff]:
    """Returns a diff for each file that differs, with the skill's instructions first."""
    old_files = {file.path: file for file in old.listing} if old else {}
    new_files = {file.path: file for file in new.listing} if new else {}
    instructions = {side.package.entry for side in (old, new) if side}
    private = {path for side in (old, new) if side for path in side.private_paths()}
    diffs = []
    for path in sorted({*old_files, *new_files}, key=lambda path: (path not in instructions, path)):
        if old_files.get(path) != new_files.get(path):
            diff = file_diff(name, path, _content(old, old_files.get(path)), _content(new, new_files.get(path)))
            diffs.append(diff._replace(diff="It is a secret file, and is not shown.\n") if path in private else diff)
    return diffs


def file_diff(name: str, path: str, old: FileContent | None, new: FileContent | None) -> FileDiff:
    """Returns how one file of the skill called `name` has changed. None is no file."""
    if old is None:
        status = "added"
    elif new is None:
        status = "removed"
    else:
        status = "changed"
    before = old or FileContent()
    after = new or FileContent()
    text = _describe_change(f"{name}/{path}", before, after)
    if status != "removed" and after.executable != before.executable:
        text = f"It is {'now' if after.executable else 'no longer'} executable.\n{text}"
    return FileDiff(path, status, text or "Its text is the same.\n")


def _content(skill: Fetched | None, file: File | None) -> FileContent | None:
    if skill and file:
        return FileContent(skill.read(file.path), file.executable)
    return None


def _describe_change(path: str, old: FileContent, new: FileContent) -> str:
    """Returns a unified diff, after a sentence for each change that its lines cannot show."""
    before = _text(path, old)
    after = _text(path, new)
    notes = []
    if after is None or (before is None and not new.data):
        notes.append("The file is binary.\n")
    elif before is None:
        notes.append("The file was binary.\n")
    if before and after and _has_only_crlf(before) != _has_only_crlf(after):
        notes.append(f"Its lines {'now' if _has_only_crlf(after) else 'no longer'} all end in CRLF.\n")
    return "".join(notes) + _unified(path, _lines(before or ""), _lines(after or ""))


def _text(path: str, file: FileContent) -> str | None:
    """Returns the file's text, with a surrogate for each byte that is not UTF-8. A binary file has none."""
    data = file.data
    suffix = PurePosixPath(path).suffix.lower()
    # A shell reads bytes whatever mark they start with, and as UTF-16 its commands would look like Chinese.
    is_for_a_shell = not suffix or suffix in _SHELL_SUFFIXES
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not is_for_a_shell:
        return data.decode("utf-16", errors="backslashreplace")
    if _is_mostly_binary(data) and not _may_be_run_or_read(suffix, file):
        return None
    return data.decode("utf-8-sig", errors="surrogateescape")


def _is_mostly_binary(data: bytes) -> bool:
    """Whether there is a NUL, and over a tenth of the bytes are NULs or are not UTF-8."""
    nuls = data.count(b"\0")
    if not nuls:
        return False
    undecodable = data.decode(errors="replace").count("\ufffd")
    return (nuls + undecodable) * 10 > len(data)


def _may_be_run_or_read(suffix: str, file: FileContent) -> bool:
    if suffix in _TEXT_SUFFIXES or file.data.startswith(b"#!"):
        return True
    first_line = file.data.partition(b"\n")[0]
    if b"\0" in first_line:  # Bash refuses to run such a file.
        return False
    return not suffix or (file.executable and first_line.isascii())


def _has_only_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")


def _lines(text: str) -> bytes:
    """Only LF ends a line, as for a shell. A CR stays in sight, unless every line ends in CRLF."""
    if not text:
        return b""
    if _has_only_crlf(text):
        text = text.replace("\r\n", "\n")
    return text.removesuffix("\n").encode(errors="surrogateescape") + b"\n"


def _unified(path: str, before: bytes, after: bytes) -> str:
    hunks = edits.hunks(before, after)
    if not hunks:
        return ""
    # Bytes are spelled out only after the comparison, so that the byte E9 differs from the four letters \xe9.
    return f"--- a/{path}\n+++ b/{path}\n{hunks.decode(errors='backslashreplace')}"

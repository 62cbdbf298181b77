"""Paths inside a source or a package, which are relative, with `/`, and empty for the root. Also names' slugs."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple, Self

from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits

# Surrogates stand for bytes that were not UTF-8.
_FORBIDDEN = "[\x00-\x1f\x7f-\x9f\ud800-\udfff]"
# macOS skips these when it compares names, so `.g\u200cit` would be `.git` there.
_IGNORED_BY_MACOS = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF])
# Joiners and variation selectors. Two names must not differ by these alone.
_INVISIBLE_MARKS = "[\u034f\u17b4\u17b5\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]"
_REFUSED_BY_WINDOWS = r'(?i)[<>:"|?*]|[. ](/|$)|(^|/)(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|/|$)'


def is_safe(path: str) -> bool:
    """Whether `path` stays inside a folder, and out of `.git`. On Windows `C:x` would not: see `fits_windows`."""
    if "\\" in path or (not path.isprintable() and re.search(_FORBIDDEN, path)):  # The pattern is slow to compile.
        return False
    if not path.isascii():
        path = path.translate(_IGNORED_BY_MACOS)
    for part in path.lower().split("/"):
        if part in ("", ".", ".."):
            return False
        if part.rstrip(". ") in (".git", "git~1"):  # Windows drops those endings, and has that short name.
            return False
    return True


@lru_cache(maxsize=16384)  # A file is checked when it is listed, indexed and written, and skills have the same names.
def check_path(path: str, limits: Limits) -> None:
    """Raises for a path that is unsafe or too long. Every path passes this before it reaches a disk."""
    if not is_safe(path):
        raise unsafe_path_error(path)
    limits.check("path_depth", path.count("/") + 1, f"The path {path[:80]}")
    limits.check("path_bytes", len(path.encode()), f"The path {path[:80]}")


def unsafe_path_error(path: str) -> SkillError:
    return SkillError(
        Code.UNSAFE,
        f"The path {path!r} is not safe to write.",
        "A path stays inside its skill, is UTF-8, and has no control character, backslash, `..` or `.git`.",
        path=path,
    )


def fits_windows(path: str) -> bool:
    """Whether Windows allows a file at `path`."""
    return not re.search(_REFUSED_BY_WINDOWS, path)


def is_os_junk(path: str) -> bool:
    """Whether `path` is a file that Finder or Python leaves in a folder unasked."""
    if not path.endswith((".DS_Store", ".pyc")):  # Spares nearly every path the slower pattern.
        return False
    return bool(re.search(r"(^|/)(\.DS_Store|__pycache__/[^/]*\.pyc)$", path))


_SCRIPTS = (".py", ".sh", ".bash", ".zsh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".ps1", ".bat", ".cmd")


def has_script_suffix(path: str) -> bool:
    return path.lower().endswith(_SCRIPTS)


def join(folder: str, path: str) -> str:
    if folder and path:
        return f"{folder}/{path}"
    return folder or path


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def folders_of(paths: Iterable[str]) -> set[str]:
    """Returns every folder above these paths, but the root."""
    folders = set[str]()
    for path in paths:
        folder = parent(path)
        while folder and folder not in folders:
            folders.add(folder)
            folder = parent(folder)
    return folders


def base(path: str) -> str:
    return path.rpartition("/")[2]


def within(path: str, folder: str) -> str | None:
    """Returns `path` relative to `folder`, or None if it is not in there."""
    if not folder:
        return path
    if path == folder:
        return ""
    if path.startswith(f"{folder}/"):
        return path[len(folder) + 1 :]
    return None


def follow(folder: str, target: str) -> str | None:
    """Returns where the relative path `target` leads from `folder`, or None if it leaves the root."""
    if target.startswith(("/", "\\")) or (":" in target and re.match("[A-Za-z]:", target)):
        return None
    parts = folder.split("/") if folder else []
    for part in target.split("/"):
        if part == "..":
            if not parts:
                return None
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    return "/".join(parts)


def normalized(path: str) -> str:
    """Returns `path` without its `.` and `..` parts. The root is empty, and so is a path that leaves it."""
    return follow("", path) or ""


def folded(path: str) -> str:
    """Returns the form in which macOS and Windows compare paths."""
    return unicodedata.normalize("NFC", path).casefold()


@lru_cache(maxsize=4096)  # An index asks several times for each skill's name.
def slug(name: str) -> str:
    """Returns the form in which names are compared, and under which a skill is installed."""
    lower = unicodedata.normalize("NFC", unicodedata.normalize("NFC", name).lower())
    return re.sub(r"(?<=\w)([^\w-]+)|[^\w-]+", _marks_and_hyphen, lower).strip("-")


def _marks_and_hyphen(gap: re.Match[str]) -> str:
    """Returns the combining marks that belong to the letter before a gap, and a hyphen for the rest of it."""
    marks = "".join(takewhile(is_mark, gap[1] or ""))
    return marks if marks == gap[0] else f"{marks}-"


def is_mark(character: str) -> bool:
    """Whether a character is a visible combining mark, such as a vowel sign. To `re`, those are not letters."""
    return unicodedata.category(character) in ("Mn", "Mc") and not re.match(_INVISIBLE_MARKS, character)


def legacy_slug(name: str) -> str:
    """Returns the slug that releases up to 0.2.0 wrote in pins and locks, with hyphens for combining marks."""
    return re.sub(r"[^\w-]+", "-", unicodedata.normalize("NFC", name).lower()).strip("-")


def lookup_names(name: str, subpath: str) -> tuple[str, str]:
    """Returns the slugs that a skill is found by: that of its own name, then that of its folder."""
    return slug(name), slug(base(subpath))


TEST_FOLDERS = {"test", "tests", "__tests__", "testdata", "fixture", "fixtures", "__fixtures__", "test-fixtures"}

PLUGIN = "plugin"
"""The name of the format."""
# In both lists, the first that a folder has is the one that counts.
PLUGIN_MANIFESTS = (
    ".claude-plugin/plugin.json",
    ".codex-plugin/plugin.json",
    ".github/plugin/plugin.json",
    "plugin.json",
)
MARKETPLACES = (
    ".claude-plugin/marketplace.json",
    ".agents/plugins/marketplace.json",
    ".github/plugin/marketplace.json",
    ".cursor-plugin/marketplace.json",
)
ENTRY_FILE = ".marketplace-plugin/plugin.json"
"""Where a plugin's files have its marketplace entry. As a file, the entry is hashed, diffed and audited."""

KIND_MANIFESTS = {PLUGIN: PLUGIN_MANIFESTS}
"""Each kind of package that claims no folder, by its name in `kinds`, with the manifests that define one."""
DEFINING_MANIFESTS = tuple(path for paths in KIND_MANIFESTS.values() for path in paths)
MANIFEST_MARKS = frozenset(path.partition("/")[0] for path in DEFINING_MANIFESTS)
"""A folder that has none of these names has no such manifest."""
MARKETPLACE_MARKS = frozenset(path.partition("/")[0] for path in MARKETPLACES)

_MANIFEST = f"(?:(.+?)/)??({'|'.join(map(re.escape, DEFINING_MANIFESTS))})"
_MARKETPLACE = f"(?:(.+)/)?({'|'.join(map(re.escape, MARKETPLACES))})"
_ENTRY = f"{_MARKETPLACE}/([^/]+)(?:/([0-9a-f]{{40}}|[0-9a-f]{{64}}))?"


class DefinitionPath(NamedTuple):
    """The path by which a reference names a package that claims no folder: the file that defines it.

        FOLDER/.claude-plugin/plugin.json                 a plugin with a manifest of its own
        FOLDER/.claude-plugin/marketplace.json/NAME       a marketplace's entry
        FOLDER/.claude-plugin/marketplace.json/NAME/ID    an entry in another source, and the commit or snapshot there

    No skill is at such a path, since a file has nothing below it. Pins depend on this, so it never changes.
    """

    folder: str
    file: str
    """One of `DEFINING_MANIFESTS` or `MARKETPLACES`."""
    entry: str = ""
    """The slug of the entry's name, in a marketplace."""
    remote_id: str = ""

    @classmethod
    def parse(cls, path: str) -> Self | None:
        """Returns the parts of a path, or None if it has no such form."""
        match = re.fullmatch(_ENTRY, path) or re.fullmatch(_MANIFEST, path)
        return cls(*match.groups("")) if match else None

    @property
    def file_in_source(self) -> str:
        return join(self.folder, self.file)

    def __str__(self) -> str:
        return "/".join(part for part in self if part)


def marketplace_folder(path: str) -> str | None:
    """Returns the folder whose marketplace is the file at `path`, or None if that is no marketplace's place."""
    match = re.fullmatch(_MARKETPLACE, path)
    return (match[1] or "") if match else None

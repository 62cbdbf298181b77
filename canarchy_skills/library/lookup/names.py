"""Says which of an index's rows a name means, and which name means a row."""

from __future__ import annotations

from canarchy_skills.cache.rows import BrokenFacts, EntryFacts, Row, SkillFacts
from canarchy_skills.library.errors import ambiguous_error
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.source_index import CatalogIndex, SourceIndex
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.paths import base, parent, slug
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.reference import format_reference
from canarchy_skills.model.skill import IRREGULAR
from canarchy_skills.model.source import MANIFESTS, escape
from canarchy_skills.model.text.wording import command_hint, first_few

_MOST_PLUGINS_SHOWN = 5


class Names:
    """What the names in one index mean. Of differing copies, the one at `skills/NAME` wins.

    A plugin has only the names that no skill has.
    """

    def __init__(self, index: SourceIndex) -> None:
        self.index = index
        self._choices_by_name: dict[str, set[str]] = {}
        self._meanings: dict[str, Row | None] = {}

    def choose(self, rows: list[Row], name: str, warn: Warn) -> Row:
        """Returns the one skill among the rows of `name` or, without a name, the only one. A broken one raises."""
        label = self.index.label
        copies = distinct_copies(rows)
        row = _preferred(copies)
        if not row or (len(copies) > 1 and not name):
            error = ambiguous_error(name or label, [self.reference(copy) for copy in copies], label)
            advice = "" if name else plugin_advice(self.index)
            raise error.with_hint(advice) if advice else error
        if isinstance(row.facts, BrokenFacts):
            raise SkillError.of(row.facts.faults)
        others = [copy.subpath for copy in copies if copy != row]
        if others:
            warn(f"{label} has differing copies of {name}. Using {row.subpath}, not {', '.join(others)}.")
        return row

    def reference(self, row: Row) -> str:
        """Returns the shortest reference that means this row and no other."""
        scope = self.index.scope
        if isinstance(row.facts, EntryFacts) and self._meaning(row.name) != row:
            return row.facts.reference
        if not scope.provider:
            return format_reference(scope.source.address, row.subpath or row.name, scope.rev)
        if self._meaning(row.name) == row:
            name = slug(row.name) if is_path(row.name) else row.name
            return f"{scope.provider}:{escape(name)}"
        # Without the dot, a top folder would be read as a name, and `github:a/b` as a repository.
        needs_dot = row.subpath != "." and (scope.provider == "github" or not is_path(row.subpath))
        prefix = "./" if needs_dot else ""
        return f"{scope.provider}:{prefix}{escape(row.subpath)}"

    def is_outranked(self, row: Row) -> bool:
        """Whether a row's name means another, differing copy, or leaves this one out of its choices."""
        if _is_irregular(row) and row.subpath not in self._choices(row.name):
            return True
        return self._meaning(row.name) not in (None, row)

    def _meaning(self, name: str) -> Row | None:
        key = slug(name)
        if key not in self._meanings:  # Each of a name's copies asks, and there may be thousands.
            self._meanings[key] = _preferred(distinct_copies(self.index.db.named(name)))
        return self._meanings[key]

    def _choices(self, name: str) -> set[str]:
        """Returns the subpaths of the copies that a name may mean."""
        key = slug(name)
        if key not in self._choices_by_name:
            self._choices_by_name[key] = {copy.subpath for copy in distinct_copies(self.index.db.named(name))}
        return self._choices_by_name[key]


def distinct_copies(rows: list[Row]) -> list[Row]:
    """Returns one row for each distinct content.

    A broken or irregular copy is often a draft or a template, so it counts only if it would win, or is all there is.
    """
    rows = [row for row in rows if not row.is_plugin] or rows
    irregular = {row.content for row in rows if _is_irregular(row)}  # Of identical copies, only one has facts.
    readable = {row.content for row in rows if row.content}
    counted = (readable - irregular) or readable
    distinct: dict[str, Row] = {}
    for row in rows:
        if row.content in counted or _is_in_usual_folder(row):
            distinct.setdefault(row.content or row.subpath, row)
    return list(distinct.values()) or rows[:1]


def _is_irregular(row: Row) -> bool:
    return isinstance(row.facts, SkillFacts) and row.facts.metadata.get(IRREGULAR) is True


def _preferred(copies: list[Row]) -> Row | None:
    if len(copies) == 1:
        return copies[0]
    for row in copies:
        if _is_in_usual_folder(row):
            return row
    return None


def _is_in_usual_folder(row: Row) -> bool:
    return parent(row.subpath) == "skills" and slug(base(row.subpath)) == slug(row.name)


def is_path(word: str) -> bool:
    """Whether the word after `PROVIDER:` is a path, and not a name."""
    return word.startswith(".") or "/" in word or word.lower().endswith(MANIFESTS)


def plugin_advice(index: SourceIndex) -> str:
    """Returns a sentence that names an index's plugins, or nothing if it has none."""
    names = sorted(row.name for row in index.db.rows() if row.is_plugin)
    if not names:
        return ""
    return f"--plugin NAME takes a whole plugin: {first_few(names, _MOST_PLUGINS_SHOWN)}."


def not_in_index_error(operation: Operation, index: SourceIndex, word: str) -> SkillError:
    """Returns the error for an index that has no skill `word` or, without a word, none at all."""
    from canarchy_skills.library import submodules  # A search needs nothing of them.

    label = index.label
    summary = index.db.summary()
    if word:
        nearest = did_you_mean(word, index.db.names())
        hint = f"{nearest}{command_hint('search', '--provider', label)} lists what it has."
        error = SkillError(Code.NOT_FOUND, summary.with_cause(f"{label} has no skill {word}."), hint)
    else:
        hint = "A skill is a folder with a SKILL.md, a *.skill.yaml, a MANIFEST.json or a bundle.json."
        error = SkillError(Code.NOT_FOUND, summary.with_cause(f"{label} holds no skill."), hint)
    if isinstance(index, CatalogIndex) and summary.warnings:
        refresh = command_hint("cache", "refresh", "--provider", label)
        advice = f"It has entries that cannot be read, and {refresh} says why."
    else:
        advice = submodules.advice(operation, index, word)
    return error.with_hint(advice) if advice else error

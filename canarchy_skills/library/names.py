"""Says which of an index's rows a name means, and which name means a row."""

from __future__ import annotations

from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.package import IRREGULAR, PLUGINS
from canarchy_skills.model.paths import slug
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.source import MANIFESTS, escape
from canarchy_skills.model.wording import command_hint, first_few
from canarchy_skills.references.reference import AgentFolders, ambiguous_error, format_reference
from canarchy_skills.search.copies import best_copies, rank
from canarchy_skills.search.rows import BrokenFacts, EntryFacts, Row, SkillFacts

_MOST_PLUGINS_SHOWN = 5
_RowKey = tuple[str, str | None]


class Names:
    """What the names in one index mean. A plugin has only the names that no skill has."""

    def __init__(self, index: SourceIndex) -> None:
        self.index = index
        self._by_name: dict[str, set[_RowKey]] = {}

    def choose(self, rows: list[Row], name: str, warn: Warn, agents: AgentFolders | None = None) -> Row:
        """Returns the one skill among the rows of `name` or, without a name, the only one. A broken one raises."""
        label = self.index.label
        copies = distinct_copies(rows)
        row, *rivals = best_copies(copies, agents, warn) if name else copies
        if rivals:
            error = ambiguous_error(name or label, [self.reference(copy) for copy in copies], label)
            advice = "" if name else plugin_advice(self.index)
            raise error.with_hint(advice) if advice else error
        if isinstance(row.facts, BrokenFacts):
            raise SkillError.of(row.facts.faults)
        others = [copy.subpath for copy in copies if copy != row]
        if others and rank(row).is_canonical:
            warn(f"{label} has differing copies of {name}. Using {row.subpath}, not {', '.join(others)}.")
        return row

    def reference(self, row: Row) -> str:
        """Returns the shortest reference that means this row and no other."""
        scope = self.index.scope
        if isinstance(row.facts, EntryFacts) and self._candidates(row.name) != {_key(row)}:
            return row.facts.reference
        if not scope.provider:
            return format_reference(scope.source.address, row.subpath or row.name, scope.rev)
        if self._candidates(row.name) == {_key(row)}:
            name = slug(row.name) if is_path(row.name) else row.name
            return f"{scope.provider}:{escape(name)}"
        # Without the dot, a top folder would be read as a name, and `github:a/b` as a repository.
        needs_dot = row.subpath != "." and (scope.provider == "github" or not is_path(row.subpath))
        prefix = "./" if needs_dot else ""
        return f"{scope.provider}:{prefix}{escape(row.subpath)}"

    def is_shadowed(self, row: Row) -> bool:
        """Whether another copy of this skill wins the name."""
        candidates = self._candidates(row.name)
        if len(candidates) == 1:
            return candidates != {_key(row)}
        return _is_irregular(row) and _key(row) not in candidates

    def _candidates(self, name: str) -> set[_RowKey]:
        """Returns the rows that a name may mean."""
        key = slug(name)
        if key not in self._by_name:  # Each of a name's copies asks, and there may be thousands.
            self._by_name[key] = set(map(_key, best_copies(distinct_copies(self.index.db.named(name)))))
        return self._by_name[key]


def distinct_copies(rows: list[Row]) -> list[Row]:
    """Returns one row for each distinct content.

    A broken or irregular copy is often a draft or a template, so it counts only if it would win, or is all there is.
    """
    rows = [row for row in rows if not row.kind.yields_to_skills] or rows
    irregular = {row.content for row in rows if _is_irregular(row)}  # Of identical copies, only one has facts.
    readable = {row.content for row in rows if row.content}
    counted = (readable - irregular) or readable
    distinct: dict[str, Row] = {}
    for row in rows:
        if row.content in counted or rank(row).is_canonical:
            distinct.setdefault(row.content or row.subpath, row)
    return list(distinct.values()) or rows[:1]


def _key(row: Row) -> _RowKey:
    """Returns what tells a row from the others of its name. A catalog's rows have no subpath."""
    return row.subpath, row.content


def _is_irregular(row: Row) -> bool:
    return isinstance(row.facts, SkillFacts) and row.facts.metadata.get(IRREGULAR) is True


def is_path(word: str) -> bool:
    """Whether the word after `PROVIDER:` is a path, and not a name."""
    return word.startswith(".") or "/" in word or word.lower().endswith(MANIFESTS)


def plugin_advice(index: SourceIndex) -> str:
    """Returns a sentence that names an index's plugins, or nothing if it has none."""
    names = sorted(row.name for row in index.db.rows(PLUGINS))
    if not names:
        return ""
    return f"--plugin NAME takes a whole plugin: {first_few(names, _MOST_PLUGINS_SHOWN)}."


def not_in_index_error(session: Session, index: SourceIndex, word: str) -> SkillError:
    """Returns the error for an index that has no skill `word` or, without a word, none at all."""
    from canarchy_skills.library import submodules  # A search needs nothing of them.

    label = index.label
    summary = index.db.summary()
    if word:
        nearest = did_you_mean(word, index.db.names())
        hint = f"{nearest}{command_hint('search', '--provider', label)} lists what it has."
        error = SkillError(Code.NOT_FOUND, f"{label} has no skill {word}.", hint)
    else:
        hint = "A skill is a folder with a SKILL.md, a *.skill.yaml, a MANIFEST.json or a bundle.json."
        error = SkillError(Code.NOT_FOUND, f"{label} contains no skill.", hint)
    if index.is_catalog and summary.warnings:
        refresh = command_hint("cache", "refresh", "--provider", label)
        advice = f"It has entries that cannot be read, and {refresh} says why."
    else:
        advice = submodules.advice(session, index, word)
    return summary.with_cause(error.with_hint(advice) if advice else error)

"""The `[follow]` table of `skills.toml`: the sources whose every skill the project asks for."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.toml import Table
from canarchy_skills.model.address import redact
from canarchy_skills.model.paths import normalized, slug, within
from canarchy_skills.model.source import Source
from canarchy_skills.references.reference import Reference, format_reference

_EXAMPLE = 'Under [follow], write  "OWNER/REPO" = { exclude = [] }  with any #FOLDER and @REV in the quotes.'


class Follow(NamedTuple):
    """One line of the table. No two lines overlap, so a skill is under one at most."""

    text: str
    """The line's key, which may have credentials."""
    ref: Reference
    exclude: tuple[str, ...] = ()
    no_deps: bool = False
    allow_hidden_text: bool = False

    @property
    def label(self) -> str:
        """What the lock and messages call it."""
        return redact(self.text)

    @property
    def address(self) -> str:
        """Its source, as `add` would write it, but with the line's relative path or credentials."""
        if self.source.is_path or self.source.typed_url:
            return (self.text.rpartition("@")[0] if self.ref.rev else self.text).partition("#")[0]
        return self.source.address

    @property
    def source(self) -> Source:
        assert self.ref.source, "a line without one is refused"
        return self.ref.source

    def covers(self, ref: Reference) -> bool:
        """Whether `ref` is a path in the followed folder, at whatever revision."""
        return contains(self.ref, ref)

    def overlaps(self, other: Follow) -> bool:
        if self.source.kind == other.source.kind == "folder":  # `./own` is in `.`, though each is a source.
            ours, theirs = (Path(*place_of(line.ref)) for line in (self, other))
            return ours.is_relative_to(theirs) or theirs.is_relative_to(ours)
        return self.covers(other.ref) or other.covers(self.ref)

    def ref_for(self, skill: Reference) -> str:
        """Returns the reference to a skill that it covers, as `add` would write it."""
        path = None if skill.skill == "." and self.source.is_path else skill.skill
        return format_reference(self.address, path, self.ref.rev)

    def to_toml(self) -> dict[str, str | bool | list[str]]:
        options = {"no_deps": self.no_deps, "allow_hidden_text": self.allow_hidden_text}
        return {"exclude": list(self.exclude), **{key: True for key, is_on in options.items() if is_on}}


def contains(outer: Reference, inner: Reference) -> bool:
    """Whether `inner` is the source or folder `outer`, or a path in it."""
    if not outer.source or not inner.source or outer.source.identity != inner.source.identity:
        return False
    return within(normalized(inner.skill or ""), normalized(outer.skill or "")) is not None


def place_of(ref: Reference) -> tuple[str, str]:
    """Returns a source and a path in it, in a form that is the same for every spelling and revision."""
    return ref.source.identity if ref.source else "", normalized(ref.skill or "")


def covering(follows: Iterable[Follow], ref: Reference) -> Follow | None:
    return next((follow for follow in follows if follow.covers(ref)), None)


def read_line(lines: Table, text: str, ref: Reference) -> Follow:
    """Returns the line with the key `text`, which has been parsed as `ref`."""
    if not isinstance(lines.values[text], dict):
        raise lines.invalid(f"{redact(text)} must be a table", text, hint=_EXAMPLE)
    if not ref.source or ref.source.kind == "catalog" or ref.tail or ref.plugin:
        raise lines.invalid(f"{redact(text)} is not a source that can be followed", text, hint=_EXAMPLE)
    table = lines.table(text).with_only("exclude", "no_deps", "allow_hidden_text")
    return Follow(
        text,
        ref,
        exclude=tuple(map(slug, table.texts("exclude"))),
        no_deps=table.get("no_deps", False),
        allow_hidden_text=table.get("allow_hidden_text", False),
    )

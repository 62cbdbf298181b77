"""A change from one version of a skill to another. Its files, findings and licence are read only on demand.

An idle sync needs no diff and none of the scanners' patterns, so those are imported where they are used.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import license_files
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.text import excerpt
from canarchy_skills.references.pin import Pin, format_pin

if TYPE_CHECKING:
    from canarchy_skills.security.autorun import Autorun
    from canarchy_skills.security.findings import Finding
    from canarchy_skills.updates.file_diff import FileDiff

T = TypeVar("T", "Finding", "Autorun")

Reason = Literal["content", "place", "commit-gone", "policy", "dependencies"]
"""Why `advance` moved a pin: the skill has other files, or is in another folder or source. With the same files in the
same place, the old pin is no longer served, the policy refuses it, or the bundle around it needs other skills."""


class PinnedVersion(NamedTuple):
    """One side of a change, as a lock or a script records it."""

    pin: Pin
    source_ref: str
    """The pin's source as it is written there. A project gives a local one a relative path."""
    sha256: str
    """Empty if it is not known."""
    fetch: Callable[[], Fetched | None]
    """Returns the skill, or None if it is unavailable."""
    follows: Revision | None = None
    """The branch, tag or range that was asked for."""
    tag: str | None = None
    """The tag that it came to, if that is known."""
    patch_sha256: str = ""
    dependencies: Sequence[str] = ()

    @classmethod
    def of(cls, skill: Fetched) -> PinnedVersion:
        return cls(skill.parsed_pin, skill.source_ref, skill.sha256, lambda: skill, skill.requested, skill.tag)

    @property
    def text(self) -> str:
        """The pin as it is written."""
        return format_pin(self.source_ref, self.pin.subpath, self.pin.revision)


@dataclass(frozen=True, eq=False)
class Change:
    """How one skill differs between two versions. `old` is None if it is added, and `new` if it is removed."""

    name: str
    old: PinnedVersion | None
    new: PinnedVersion | None
    limits: Limits
    reason: Reason | None = None
    """None unless `advance` made the change."""
    is_downgrade: bool = False
    activated: Sequence[Autorun] = ()
    """The autoruns that are inert in the skill's own files, and that installing it would make live."""

    @classmethod
    def adding(cls, name: str, skill: Fetched, limits: Limits) -> Change:
        """Returns the change that brings a skill where there was none, so that all of its findings are new."""
        return cls(name, None, PinnedVersion.of(skill), limits)

    def between(self, old_skill: Fetched | None, new_skill: Fetched | None) -> Change:
        """Returns this change with skills that the caller has fetched for its two sides."""
        old = self.old._replace(fetch=lambda: old_skill) if self.old else None
        new = self.new._replace(fetch=lambda: new_skill) if self.new else None
        return replace(self, old=old, new=new)

    @property
    def action(self) -> str | None:
        """added, removed, updated, patched or unpatched. None if both sides have the same pin and patch."""
        if not self.old:
            return "added"
        if not self.new:
            return "removed"
        if (self.old.text, self.old.sha256) != (self.new.text, self.new.sha256):
            return "updated"
        if self.old.patch_sha256 != self.new.patch_sha256:
            return "patched" if self.new.patch_sha256 else "unpatched"
        return None

    @property
    def version(self) -> PinnedVersion:
        """The new version or, of a skill that is removed, its last."""
        version = self.new or self.old
        assert version
        return version

    @property
    def revisions(self) -> tuple[str | None, str | None]:
        """The old revision and the new. A missing side has none, and nor has a project's own folder."""
        old = self.old.pin.revision if self.old else ""
        new = self.new.pin.revision if self.new else ""
        return old or None, new or None

    @property
    def tags(self) -> tuple[str | None, str | None]:
        """The old tag and the new, where they are known."""
        old = self.old.tag if self.old else None
        new = self.new.tag if self.new else None
        return old, new

    @property
    def old_digest(self) -> str:
        """Empty if there is no old version, or if its digest is not known."""
        return self.old.sha256 if self.old else ""

    @property
    def keeps_source(self) -> bool:
        return self.old is not None and self.old.pin.source.identity == self.version.pin.source.identity

    @property
    def moved_to(self) -> str | None:
        """The skill's new folder in the same source, if it has one."""
        path = self.version.pin.path
        return path if self.old and self.keeps_source and path != self.old.pin.path else None

    @cached_property
    def old_skill(self) -> Fetched | None:
        return self.old.fetch() if self.old else None

    @cached_property
    def new_skill(self) -> Fetched | None:
        return self.new.fetch() if self.new else None

    @cached_property
    def files(self) -> list[FileDiff]:
        from canarchy_skills.updates.file_diff import file_diffs

        return file_diffs(self.name, self.old_skill, self.new_skill)

    @cached_property
    def findings(self) -> list[Finding]:
        """What an audit finds in the new version."""
        from canarchy_skills.security.findings import findings_in

        skill = self.new_skill
        if not skill:
            return []
        return findings_in(self.name, skill.package, skill.listing, skill.read, self._all_autoruns, self.limits)

    @cached_property
    def new_findings(self) -> list[Finding]:
        """The findings that the old version lacks."""
        return _not_among(self.findings, self._before.findings) if self.findings else []

    @cached_property
    def autoruns(self) -> list[Autorun]:
        """The autoruns that need consent: those that are new or activated, or all if any code has changed."""
        current = self._all_autoruns
        if current and not self._has_other_code():
            current = _not_among(current, self._before._all_autoruns)
        listed = {autorun.action for autorun in current}
        return current + [autorun for autorun in self.activated if autorun.action not in listed]

    @property
    def named_autoruns(self) -> list[Autorun]:
        """The other files that define some of `autoruns`, where a manifest gives only their paths."""
        from canarchy_skills.security.autorun import in_named_files

        skill = self.new_skill
        return list(in_named_files(self.autoruns, skill.listing, skill.read)) if skill else []

    @cached_property
    def _all_autoruns(self) -> list[Autorun]:
        from canarchy_skills.install.autorun import installed_autoruns

        skill = self.new_skill
        return installed_autoruns(skill.package, skill.listing, skill.read, self.limits) if skill else []

    @cached_property
    def _before(self) -> Change:
        """The change that brought the old version. It has no findings if there is none, or if that is unavailable."""
        return Change(self.name, None, self.old, self.limits)

    @cached_property
    def license_change(self) -> str:
        """How the licence has changed, as the end of a sentence. Empty if it has not, or if a side is missing."""
        old = self.old_skill
        new = self.new_skill
        if not old or not new:
            return ""
        if old.package.license != new.package.license:
            return f" from {excerpt(old.package.license or 'none')} to {excerpt(new.package.license or 'none')}"
        new_files = license_files(new.listing)
        if {file.sha256 for file in license_files(old.listing)} == {file.sha256 for file in new_files}:
            return ""
        if not new_files:
            return ": a file that had it is gone"
        return f": see {', '.join(file.path for file in new_files)}"

    def _has_other_code(self) -> bool:
        """Whether the two versions differ in a file that an autorun may run, which is any but plain Markdown."""
        from canarchy_skills.security.autorun import files_that_may_run

        old = self.old_skill
        new = self.new_skill
        if not old or not new:
            return True
        return any(
            files_that_may_run(self._all_autoruns, set(version.listing).difference(other.listing), version.read)
            for version, other in ((new, old), (old, new))
        )


def _not_among(items: Sequence[T], old_items: Sequence[T]) -> list[T]:
    """Returns the findings or autoruns that are new. One that has only moved to another line is not."""
    known = {item._replace(line=None) for item in old_items}
    return [item for item in items if item._replace(line=None) not in known]

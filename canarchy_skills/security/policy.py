"""Whose skills may be used, and who must have signed them. docs/reference/security.md has the rules.

`policy_file` reads a `[policy]` and matches sources, and `oms` and `sshsig` check the two kinds of signature.
Where there is no policy, none of them is imported.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from canarchy_skills.model.errors import Code, SkillError, disk_errors
from canarchy_skills.model.source import STARTER, Source

if TYPE_CHECKING:
    from canarchy_skills.security.policy_file import Rules, SignedRule


class Policy:
    """Every `[policy]` that applies: those in `files`, and the one in the `skills.toml` of the folder `project`.

    They are read by the first check, so a command that needs no skill works even if they cannot be.
    With `is_global`, the folder is that of the user's own skills, and no project.
    """

    # A dataclass would add a millisecond to every cached pin.
    def __init__(self, files: Sequence[Path] = (), project: Path | None = None, is_global: bool = False) -> None:
        self.files = files
        self.project = project
        self.is_global = is_global

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Policy):
            return NotImplemented
        return (self.files, self.project, self.is_global) == (other.files, other.project, other.is_global)

    @property
    def is_empty(self) -> bool:
        return not self._tables

    def check(self, source: Source) -> None:
        """Raises if a source may not be used."""
        for table in self._tables_for(source):
            table.check_not_denied(source.address)
            table.check_allowed(source.address)

    def refusal(self, source: Source) -> SkillError | None:
        """Returns why a source may not be used, if it may not. A policy that cannot be read still raises."""
        try:
            self.check(source)
        except SkillError as error:
            if error.code != Code.POLICY_DENIED:
                raise
            return error
        return None

    def check_destination(self, source: Source, address: str) -> None:
        """Raises if a mirror, a redirect or a path leads from an allowed source to a denied address.

        `allow` has no say here: a mirror is the user's own, and hosts hand downloads on to other hosts.
        """
        for table in self._tables_for(source):
            table.check_not_denied(address, reached_from=source.address)

    def check_patch(self, source: Source, pin: str, patch_path: str) -> None:
        """Raises if a source's skills must be signed, since a patch would make them other than what was signed."""
        rules = self.signed_rules(source)
        if rules:
            hint = "Drop your edits and any patch, to use the skill as it was signed."
            raise rules[0].refusal(pin, f"no signature covers the changes in {patch_path}", hint)

    def signed_rules(self, source: Source) -> list[SignedRule]:
        """Returns the rules that a source's skills must all meet."""
        rules = [rule for table in self._tables_for(source) for rule in table.signed]
        return [rule for rule in rules if rule.pattern.may_mean(source.address)]

    def _tables_for(self, source: Source) -> list[Rules]:
        return self._tables if self._tables and not self._is_exempt(source) else []

    def _is_exempt(self, source: Source) -> bool:
        """Whether a source is the starter skills, or one of the project's own folders."""
        if source.address == STARTER:
            return True
        if not self._root or source.kind != "folder" or not source.path:
            return False
        return Path(os.path.realpath(source.path)).is_relative_to(self._root)

    @property
    def _root(self) -> Path | None:
        return Path(os.path.realpath(self.project)) if self.project and not self.is_global else None

    @cached_property
    def _tables(self) -> list[Rules]:
        with disk_errors():
            manifest = _manifest_with_policy(self.project) if self.project else None
            if not self.files and not manifest:
                return []
            from canarchy_skills.security.policy_file import read_file, read_manifest

            machine_tables = [read_file(path) for path in self.files]
            project_table = read_manifest(manifest, self._root) if manifest else None
            return [*machine_tables, project_table] if project_table else machine_tables


def _manifest_with_policy(project: Path) -> Path | None:
    """Returns a project's skills.toml if it may have the table. This spares most projects the TOML parser."""
    manifest = project / "skills.toml"
    # The word could also be written in UTF-16, which has NULs, or with escapes.
    if manifest.is_file() and re.search(rb"policy(?![\w-])|\0|\\[uU]", manifest.read_bytes()):
        return manifest
    return None

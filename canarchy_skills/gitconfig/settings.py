"""Git's settings once they are read, and the ways to look one up."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.model.errors import Code, SkillError


class Setting(NamedTuple):
    """One `name = value` line, and where it comes from."""

    key: str
    """`section.name` or `section.subsection.name`. Only the subsection keeps its capitals."""
    value: str | None
    """None for a name with no `=`, which means true."""
    file: Path | None
    """None for a setting from the environment."""
    from_repository: bool


class Config(NamedTuple):
    """The settings of all the files and of the environment."""

    settings: Sequence[Setting]
    """In the order that Git reads them, so a later one overrides an earlier one."""

    def __repr__(self) -> str:
        return "Config(...)"  # A header or a proxy's address may hold a secret.

    def without(self, key: str) -> Config:
        return Config([setting for setting in self.settings if setting.key != key])

    def values(self, key: str) -> list[str]:
        """The values of a `key` that may be given many times. An empty one clears those before it."""
        values: list[str] = []
        for setting in self.settings:
            if setting.key == key and setting.value:
                values.append(setting.value)
            elif setting.key == key:
                values.clear()
        return values

    def text(self, key: str) -> str | None:
        """The value of `key`, which is spelled as in `Setting`, or None if it has none."""
        setting = self._last(key)
        return setting.value if setting else None

    def flag(self, key: str) -> bool:
        """Whether `key` is set and true."""
        setting = self._last(key)
        if setting is None:
            return False
        if setting.value is None or setting.value.lower() in ("true", "yes", "on"):
            return True
        if is_false(setting.value):
            return False
        if re.fullmatch(r"[-+]?[0-9]+", setting.value):
            return bool(setting.value.strip("-+0"))
        message = f"{key} in {setting.file or 'the environment'} is neither true nor false."
        raise SkillError(Code.CONFIG_INVALID, message, "Set it to true or false.")

    def _last(self, key: str) -> Setting | None:
        for setting in reversed(self.settings):
            if setting.key == key:
                return setting
        return None


def key_of(section: str, subsection: str | None, name: str) -> str:
    """The key of a setting, spelled as in `Setting`."""
    if subsection is None:
        return f"{section}.{name}".lower()
    return f"{section.lower()}.{subsection}.{name.lower()}"


def is_false(value: str | None) -> bool:
    """Whether a setting or a variable is given, as one of Git's words for false."""
    return value is not None and value.lower() in ("false", "no", "off", "0", "")

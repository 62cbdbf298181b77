"""The settings that are given in the environment. They override those of every file."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator

from canarchy_skills.gitconfig.settings import Setting, key_of
from canarchy_skills.model.errors import Code, SkillError


def settings_in_variables() -> list[Setting]:
    """The numbered GIT_CONFIG_* variables, then what `git -c` has passed on."""
    pairs = [*_numbered_variables(), *_command_line_settings()]
    return [Setting(_normal_key(key), value, file=None, from_repository=False) for key, value in pairs]


def _numbered_variables() -> list[tuple[str, str]]:
    """The keys and values in the GIT_CONFIG_KEY_n and GIT_CONFIG_VALUE_n variables."""
    try:
        count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        return [(os.environ[f"GIT_CONFIG_KEY_{n}"], os.environ[f"GIT_CONFIG_VALUE_{n}"]) for n in range(count)]
    except (KeyError, ValueError):
        message = "GIT_CONFIG_COUNT is not the number of GIT_CONFIG_KEY_n and GIT_CONFIG_VALUE_n pairs."
        raise SkillError(Code.CONFIG_INVALID, message, "Correct or unset it.") from None


def _command_line_settings() -> Iterator[tuple[str, str | None]]:
    """Yields the keys and values that `git -c` passes to hooks and aliases, as `'key'='value'` or `'key=value'`."""
    text = os.environ.get("GIT_CONFIG_PARAMETERS", "").strip()
    quoted = r"'[^']*'(?:\\['!]'[^']*')*"
    while text:
        match = re.match(rf"({quoted})(=({quoted})?)?(?:\s+|$)", text)
        if match is None:
            raise SkillError(Code.CONFIG_INVALID, "GIT_CONFIG_PARAMETERS is malformed.", "Correct or unset it.")
        text = text[match.end() :]
        [key] = shlex.split(match[1])
        if match[2]:
            yield key, (shlex.split(match[3])[0] if match[3] else None)
        else:
            key, equals, value = key.partition("=")
            yield key, (value if equals else None)


def _normal_key(key: str) -> str:
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    return key_of(section, subsection if dot else None, name)

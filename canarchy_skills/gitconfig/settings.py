"""Git's settings once they are read, and which of them apply to a URL, as in `[http "https://*.example.com"]`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from canarchy_skills.disk.files import expand_home
from canarchy_skills.model.errors import Code, SkillError

_DEFAULT_PORTS = {"http": 80, "https": 443}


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
        return "Config(...)"  # A header or a proxy's address may contain a secret.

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

    def path(self, key: str) -> str:
        """The value of `key` as a path, or "" if it has none."""
        return expand_path(self.text(key) or "")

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
        return next((setting for setting in reversed(self.settings) if setting.key == key), None)


def is_false(value: str | None) -> bool:
    """Whether a setting or a variable is given, as one of Git's words for false."""
    return value is not None and value.lower() in ("false", "no", "off", "0", "")


def expand_path(value: str) -> str:
    """A path from a config, with its `~` or `~user` spelled out."""
    value = value.removeprefix(":(optional)")
    if value.startswith("~/"):
        return home_folder().as_posix() + value[1:]
    return expand_home(value)


def home_folder() -> Path:
    """The home folder. Git looks at HOME on Windows too, where Python does not."""
    return Path(os.environ.get("HOME") or expand_home("~"))


class _Url(NamedTuple):
    """The parts of a URL that Git compares."""

    scheme: str
    user: str | None
    host: str
    port: int | None
    path: str


class _Closeness(NamedTuple):
    """How well a section's URL matches. The fields are compared in this order."""

    host_length: int = 0
    path_length: int = 0
    has_user: bool = False


def http_settings(config: Config, url: str) -> Config:
    """The `http.NAME` settings for `url`. One is dropped if a closer one of that name came before it."""
    closest: dict[str, _Closeness] = {}
    settings = []
    for scope, setting in _in_section(config, "http"):
        closeness = _Closeness() if scope is None else _closeness(scope, url)
        if closeness is not None and closeness >= closest.get(setting.key, _Closeness()):
            closest[setting.key] = closeness
            settings.append(setting)
    return Config(settings)


def credential_settings(config: Config, url: str) -> Config:
    """The `credential.NAME` settings for `url`. Here all that match count, however closely."""
    settings = []
    for scope, setting in _in_section(config, "credential"):
        if scope is None or _closeness(_completed(scope, url), url) is not None:
            settings.append(setting)
    return Config(settings)


def rewrite(config: Config, url: str) -> str | None:
    """What the longest `url.<base>.insteadOf` that matches makes of `url`, if one does."""
    bases: dict[str, str] = {}
    for base, setting in _in_section(config, "url"):
        if setting.key == "url.insteadof" and base and setting.value and url.startswith(setting.value):
            bases.setdefault(setting.value, base)
    if not bases:
        return None
    prefix = max(bases, key=len)
    return bases[prefix] + url.removeprefix(prefix)


def _in_section(config: Config, section: str) -> Iterator[tuple[str | None, Setting]]:
    """Yields the subsection of each setting in `section`, and the setting with that left out of its key."""
    for setting in config.settings:
        if setting.key.startswith(f"{section}."):
            subsection, dot, name = setting.key.removeprefix(f"{section}.").rpartition(".")
            yield (subsection if dot else None), setting._replace(key=f"{section}.{name}")


def _completed(scope: str, url: str) -> str:
    """A `credential` section may leave out the scheme or the host, and then matches any."""
    parts = urlsplit(url)
    if scope == f"{parts.scheme}://":
        return url
    return scope if "://" in scope else f"{parts.scheme}://{scope}"


def _closeness(scope: str, url: str) -> _Closeness | None:
    """How well a section's URL matches `url`, or None if it does not, or is no URL."""
    try:
        pattern = _parse(scope)
        target = _parse(url)
    except ValueError:
        return None
    if (pattern.scheme, pattern.port) != (target.scheme, target.port) or not _host_matches(pattern.host, target.host):
        return None
    if pattern.user is not None and pattern.user != target.user:
        return None
    # A source on GitHub has lost the `.git` that it was typed with.
    if not f"{target.path}/".startswith(f"{pattern.path}/") and pattern.path != f"{target.path}.git":
        return None
    return _Closeness(len(pattern.host), len(pattern.path), pattern.user is not None)


def _parse(url: str) -> _Url:
    parts = urlsplit(url)
    user = unquote(parts.username) if parts.username else None
    host = (parts.hostname or "").removesuffix(".")
    port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    return _Url(parts.scheme, user, host, port, unquote(parts.path).rstrip("/"))


def _host_matches(pattern: str, host: str) -> bool:
    """A `*` stands for one whole part of a name."""
    wanted = pattern.split(".")
    labels = host.split(".")
    return len(wanted) == len(labels) and all(want in ("*", label) for want, label in zip(wanted, labels, strict=True))

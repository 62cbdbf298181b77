"""Picks the settings that apply to a URL, from sections such as `[http "https://*.example.com/team"]`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from canarchy_skills.gitconfig.settings import Config, Setting

_DEFAULT_PORTS = {"http": 80, "https": 443}


class _Url(NamedTuple):
    """The parts of a URL that Git compares."""

    scheme: str
    user: str | None
    host: str
    port: int | None
    path: str


class _Closeness(NamedTuple):
    """How well a section's URL fits. The fields are compared in this order."""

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
    """The `credential.NAME` settings for `url`. Here all that fit count, however close."""
    settings = []
    for scope, setting in _in_section(config, "credential"):
        if scope is None or _closeness(_completed(scope, url), url) is not None:
            settings.append(setting)
    return Config(settings)


def rewrite(config: Config, url: str) -> str | None:
    """What the longest `url.<base>.insteadOf` that fits makes of `url`, if one does."""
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
    """A `credential` section may leave out the scheme or the host, and then fits any."""
    parts = urlsplit(url)
    if scope == f"{parts.scheme}://":
        return url
    return scope if "://" in scope else f"{parts.scheme}://{scope}"


def _closeness(scope: str, url: str) -> _Closeness | None:
    """How well a section's URL fits `url`, or None if it does not, or is no URL."""
    try:
        pattern = _parse(scope)
        target = _parse(url)
    except ValueError:
        return None
    if (pattern.scheme, pattern.port) != (target.scheme, target.port) or not _host_fits(pattern.host, target.host):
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


def _host_fits(pattern: str, host: str) -> bool:
    """A `*` stands for one whole part of a name."""
    wanted = pattern.split(".")
    labels = host.split(".")
    return len(wanted) == len(labels) and all(want in ("*", label) for want, label in zip(wanted, labels, strict=True))

"""Reads the config file and the variables into frozen settings. docs/reference/configuration.md lists them."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import platformdirs

from canarchy_skills.disk.files import StrPath, absolute, write_atomically
from canarchy_skills.disk.locks import locked
from canarchy_skills.disk.toml import Table, TomlFile
from canarchy_skills.model.errors import disk_errors
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.source import STARTER
from canarchy_skills.model.wording import command_hint
from canarchy_skills.references.reference import PROVIDER_NAME

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

_APPLICATION = "canarchy-skills"
_VERSION = 1
FEATURED = "featured"
FEATURED_SOURCE = "builtin:featured"
PYGPT_CATALOG = "https://raw.githubusercontent.com/szczyglis-dev/py-gpt-addons/HEAD/skills.json"


class ProviderSetting(NamedTuple):
    """A provider, as a preset or the config gives it."""

    name: str
    source: str
    rev: str | None = None
    active: bool = False
    auto_refresh: bool = True
    disabled: bool = False
    """Whether the user switched it off. A preset that was never added is neither active nor disabled."""


PRESETS = {
    preset.name: preset
    for preset in (
        ProviderSetting("starter", STARTER, active=True),
        ProviderSetting("github", "github:hexsecs/canarchy-skills", "main"),
        ProviderSetting("anthropic", "github:anthropics/skills"),
        ProviderSetting("openai", "github:openai/skills"),
        ProviderSetting("pygpt", PYGPT_CATALOG),
    )
}


class Settings(NamedTuple):
    """All that a user has configured. It is read once, and passed down."""

    config_file: Path
    cache_dir: Path
    state_dir: Path
    providers: Mapping[str, ProviderSetting]
    default_provider: str | None = None
    limits: Limits = Limits()
    offline: bool = False
    policy_files: tuple[Path, ...] = ()
    """The files that have this machine's `[policy]`. They are read when a skill is needed."""
    working_folder: Path = Path()
    """Where `git clone` would be run. Git's `includeIf "gitdir:…"` is judged from there."""
    featured: bool | None = None
    """Whether a search covers the featured repositories. None means that it does until the user has a provider."""

    @classmethod
    @disk_errors()
    def load(cls, *, cache_dir: StrPath | None = None, offline: bool = False) -> Self:
        """Returns this user's settings. An argument wins over a variable, and a variable over a file."""
        file = TomlFile.read(absolute(_variable("CONFIG") or _user_folder("config") / "config.toml"))
        file.check_version(_VERSION)
        top = file.top.with_only("version", "default_provider", FEATURED, "providers", "limits", "policy")
        default = _variable("DEFAULT_PROVIDER") or top.get("default_provider", "")
        policy_files = [absolute(_variable("POLICY"))] if _variable("POLICY") else []
        if "policy" in file.values:
            policy_files.append(file.path)
        return cls(
            config_file=file.path,
            cache_dir=absolute(cache_dir) if cache_dir else _usual_cache_dir(),
            state_dir=_user_folder("state"),
            providers=_providers(file),
            default_provider=default.lower() or None,
            limits=_limits(top.table("limits")),
            offline=offline or bool(_switch("OFFLINE")),
            policy_files=tuple(policy_files),
            featured=_featured(file),
        )

    @property
    def has_own_providers(self) -> bool:
        return any(provider.active and provider.name != "starter" for provider in self.providers.values())

    @property
    def searchable(self) -> Mapping[str, ProviderSetting]:
        """The providers and then `featured`, through which no name is looked up. A provider of that name hides it."""
        is_on = not self.has_own_providers if self.featured is None else self.featured
        featured = ProviderSetting(FEATURED, FEATURED_SOURCE, active=is_on, disabled=self.featured is False)
        return {**self.providers, FEATURED: self.providers.get(FEATURED, featured)}

    def cache_command(self, *arguments: str) -> str:
        """Returns a `skills cache` command for a hint, with the option that makes it act on this cache."""
        option = [] if self.cache_dir == _usual_cache_dir() else ["--cache-dir", self.cache_dir]
        return command_hint("cache", *arguments, *option)

    def with_featured(self, is_on: bool) -> Self:
        """Writes to the config whether a search covers the featured repositories."""
        return self._edited(lambda document: document.update({FEATURED: is_on}))

    def with_provider(self, provider: ProviderSetting, *, switch_on: bool = True) -> Self:
        """Writes a provider to the config. Without `switch_on`, one that is disabled there stays so."""
        fields = {"source": provider.source, "rev": provider.rev}
        if switch_on:
            fields["enabled"] = None  # It is on where the key is absent.
        return self._edited(lambda document: _write(document, provider.name, fields))

    def without_provider(self, name: str) -> Self:
        """Takes a provider out of the config, and switches it off there if CANarchy's settings name it too."""
        settings = self._edited(lambda document: _write(document, name, None))
        if name in settings.providers and settings.providers[name].active:
            return self._edited(lambda document: _write(document, name, {"enabled": False}))
        return settings

    def _edited(self, change: Callable[["TOMLDocument"], None]) -> Self:
        """Changes the config file, and returns the settings that result."""

        def edit(document: "TOMLDocument") -> None:
            if not document:
                document["version"] = _VERSION
            change(document)

        with locked(self.state_dir / "config.lock", lambda: None):
            file = TomlFile.read(self.config_file).edited(edit)
            # What cannot be read back is not written.
            settings = self._replace(providers=_providers(file), featured=_featured(file))
            write_atomically(file.path, file.raw or b"", durable=True)
        return settings


def nearest_project() -> Path | None:
    """Returns the current folder, or the nearest one above it, that has a skills.toml or is a Git work tree."""
    folder = os.getcwd()
    while not any(os.path.exists(os.path.join(folder, name)) for name in ("skills.toml", ".git")):
        folder, name = os.path.split(folder)
        if not name:
            return None
    return Path(folder)


def _write(document: "TOMLDocument", name: str, fields: Mapping[str, object] | None) -> None:
    """Sets a provider's fields. None removes a field, or in place of them all, the provider."""
    import tomlkit
    from tomlkit.items import InlineTable

    providers = document.setdefault("providers", tomlkit.table(is_super_table=True))
    for written in providers:
        if written.lower() == name:
            name = written  # Keeps the user's capitals.
            break
    if fields is None:
        providers.pop(name, None)
    elif name in providers:
        for key, value in fields.items():  # Looked up each time: tomlkit's view of a split table goes stale.
            if value is None:
                document["providers"][name].pop(key, None)
            else:
                document["providers"][name][key] = value
    else:
        # Among dotted keys, a [header] would capture the lines that follow it.
        is_dotted = any(key and key.key == "providers" and key.is_dotted() for key, _ in document.body)
        table = tomlkit.inline_table() if is_dotted or isinstance(providers, InlineTable) else tomlkit.table()
        table.update({key: value for key, value in fields.items() if value is not None})
        providers[name] = table


def _usual_cache_dir() -> Path:
    return absolute(_variable("CACHE") or _user_folder("cache"))


def _user_folder(kind: Literal["config", "cache", "state"]) -> Path:
    """Returns where this system keeps that kind of a user's files."""
    try:
        return absolute(getattr(platformdirs.PlatformDirs(_APPLICATION, appauthor=False), f"user_{kind}_dir"))
    except RuntimeError:  # The user has no home folder, and no variable names this one.
        return absolute(f"~/{kind}")


def _variable(name: str) -> str:
    return os.environ.get(f"CANARCHY_SKILLS_{name}", "").strip()


def _switch(name: str) -> bool | None:
    """Returns whether a variable says yes, or None if it is not set."""
    value = _variable(name).lower()
    return value not in ("0", "false", "no", "off") if value else None


def _featured(file: TomlFile) -> bool | None:
    written = file.top.get(FEATURED, False) if FEATURED in file.values else None
    switch = _switch("FEATURED")
    return written if switch is None else switch


def _providers(file: TomlFile) -> dict[str, ProviderSetting]:
    """Returns the presets, overlaid by CANarchy's settings, then by the config, then by the variables."""
    providers = {**PRESETS, "github": _canarchy_provider()}
    tables = file.top.table("providers")
    for written in tables.values:
        name = written.lower()
        if name == "starter" or not re.fullmatch(PROVIDER_NAME, name):
            hint = "Choose a name of two or more letters, digits, - or _, other than a built-in one."
            raise tables.invalid(f"{written} cannot be a provider's name", written, hint=hint)
        table = tables.table(written).with_only("source", "rev", "enabled", "auto_refresh")
        defaults = providers.get(name) or ProviderSetting(name, "")
        if "source" in table.values:
            defaults = defaults._replace(rev=None)  # A preset's branch is of the preset's source.
        providers[name] = _read_provider(table, defaults, "source", "rev")
        if not providers[name].source:
            raise table.invalid(f"the provider {written} has no source", hint='Add source = "…".')
    source = _variable("GITHUB_REPO")
    rev = _variable("GITHUB_REF")
    if source or rev:
        github = providers["github"]
        providers["github"] = github._replace(
            source=source or github.source, rev=rev or github.rev, active=True, disabled=False
        )
    return providers


def _read_provider(table: Table, defaults: ProviderSetting, source_key: str, rev_key: str) -> ProviderSetting:
    enabled = table.get("enabled", True)
    return ProviderSetting(
        name=defaults.name,
        source=table.get(source_key, defaults.source),
        rev=table.get(rev_key, defaults.rev or "") or None,
        active=enabled,
        auto_refresh=table.get("auto_refresh", defaults.auto_refresh),
        disabled=not enabled,
    )


def _canarchy_provider() -> ProviderSetting:
    """Returns the `github` provider as CANarchy's own config sets it, or else the preset."""
    tables = TomlFile.read(absolute("~/.canarchy/config.toml")).top.table("skills").table("providers")
    if "github" not in tables.values:
        return PRESETS["github"]
    return _read_provider(tables.table("github"), PRESETS["github"], "repo", "ref")


def _limits(table: Table) -> Limits:
    """Reads `[limits]`, whose keys are the fields of `Limits`."""
    for key in table.with_only(*Limits._fields).values:
        # Well short of overflowing the system's timers and sizes.
        most = 86_400 if key.endswith("_seconds") else 10**15
        if not 1 <= table.get(key, 0) <= most:
            raise table.invalid(f"{key} must be from 1 to {most:,}", key)
    return Limits(**table.values)

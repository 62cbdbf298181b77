"""`skills.lock`: the pin of every skill. It has no time and no secret, and equal input gives equal bytes."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from canarchy_skills.disk.toml import Table, TomlFile
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import Kind, kind_of
from canarchy_skills.model.paths import legacy_slug, slug
from canarchy_skills.model.wording import first_few
from canarchy_skills.project.files.manifest import (
    FOLLOWING_VERSION,
    PLAIN_VERSION,
    is_name,
    patch_path,
    unsafe_name_error,
)
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.pin import Pin, format_pin
from canarchy_skills.references.reference import Reference

FILENAME = "skills.lock"
_JSON = json.JSONEncoder(ensure_ascii=False)


class LockEntry(NamedTuple):
    """One locked skill."""

    name: str
    ref: str
    """What was asked for, which `update` follows."""
    source_ref: str
    subpath: str
    revision: str = ""
    """Empty, like `sha256`, for a folder inside the project, which is read again each time."""
    sha256: str = ""
    dependencies: tuple[str, ...] = ()
    no_deps: bool = False
    allow_hidden_text: bool = False
    # These four let `list` answer with no cache.
    format: str = ""
    description: str = ""
    explicit_only: bool = False
    members: tuple[str, ...] = ()
    """The installed names of the skills inside it."""
    via: str = ""
    """For a pin with a route, as into a submodule: its `start`, in the repository that `ref` names."""
    tag: str = ""
    """Where `ref` has a range: the tag that it came to."""
    patch: str = ""
    patch_sha256: str = ""
    followed: bool = False
    """Whether a followed source brought it. Only the lock names such a skill."""

    @property
    def pin(self) -> str:
        """Its pin as the lock spells it, where a local source may be relative."""
        return format_pin(self.source_ref, self.subpath, self.revision)

    def parsed_pin(self, workspace: Workspace) -> Pin:
        """Returns its pin, with a local source as an absolute path."""
        return self.read_pin(workspace.parse)

    def read_pin(self, read: Callable[[str], Reference]) -> Pin:
        return Pin.parse(self.pin, self.via, read)

    def with_start(self, address: str, start: Pin) -> "LockEntry":
        """Returns it with a route that starts at this pin, whose source the project spells as `address`."""
        return self._replace(via=format_pin(address, start.subpath, start.revision))

    def at_revisions_of(self, old: "LockEntry") -> "LockEntry":
        """Returns it at the revision and route of `old`. If those differ from its own, it gets that tag too."""
        if (self.revision, self.via) == (old.revision, old.via):
            return self
        return self._replace(revision=old.revision, via=old.via, tag=old.tag)

    @property
    def has_route(self) -> bool:
        return bool(self.via)

    def has_same_source(self, other: "LockEntry", workspace: Workspace) -> bool:
        """Whether both pins are in one source, however each spells it."""
        return self.parsed_pin(workspace).source.identity == other.parsed_pin(workspace).source.identity

    @property
    def named_source(self) -> str:
        """The source that `ref` leads to first: the superproject, for a skill in a submodule."""
        return self.via.partition("#")[0] or self.source_ref

    def source_to_type(self, workspace: Workspace) -> str:
        """Returns a word for its whole source that works in any folder."""
        source = self.parsed_pin(workspace).source
        return str(source.path) if source.kind == "folder" and source.path else self.named_source

    @property
    def kind(self) -> Kind:
        return kind_of(self.format)

    @property
    def folder_names(self) -> Sequence[str]:
        """The names that it may have in an agent's folder."""
        return self.kind.folder_names(self.name, self.members)

    def to_toml(self) -> dict[str, Any]:
        """Returns every key of a `[[skill]]` table, in the file's order."""
        return {
            "name": self.name,
            "ref": self.ref,
            "followed": self.followed,
            "source_ref": self.source_ref,
            "subpath": self.subpath,
            "tag": self.tag,
            "revision": self.revision,
            "sha256": self.sha256,
            "via": self.via,
            "patch": self.patch,
            "patch_sha256": self.patch_sha256,
            "dependencies": self.dependencies,
            "no_deps": self.no_deps,
            "allow_hidden_text": self.allow_hidden_text,
            "format": self.format,
            "description": self.description,
            "explicit_only": self.explicit_only,
            "holds": self.members,
        }


Lock = Mapping[str, LockEntry]
"""Entries by installed name."""


ChoosePin = Callable[[str, Sequence[str]], int]
"""Given a skill's name and a description of each side's pin, returns the position of the one to keep."""


class Choices(NamedTuple):
    """How to settle a skill that both sides of a merge moved."""

    keep: Sequence[str] = ()
    """Each is `NAME@REVISION`, where the revision may be cut short."""
    ask: ChoosePin | None = None


_EMPTY_TABLE = LockEntry("", "", "", "").to_toml()


def has_conflict(raw: bytes) -> bool:
    """Whether a merge has left markers in the file, or two tables for a skill that both sides added."""
    names = re.findall(rb"(?m)^name = (.*?)\r?$", raw)
    return b"\n<<<<<<<" in b"\n" + raw or len(set(names)) < len(names)


def parse(workspace: Workspace, raw: bytes | None) -> Lock:
    """Returns the entries in the bytes of a lock. None is a missing file, which has no entries."""
    return _parse(workspace, raw)[0]


def follows_in(workspace: Workspace, raw: bytes | None) -> frozenset[str]:
    """Returns the followed sources whose skills a lock has, even where those are none."""
    return _parse(workspace, raw)[1]


@lru_cache(maxsize=4)
def _parse(workspace: Workspace, raw: bytes | None) -> tuple[Lock, frozenset[str]]:
    def hint() -> str:
        sync = workspace.command("sync")
        if has_conflict(raw or b""):
            return f"Run {sync}, which keeps the pins of both sides."
        return workspace.restore_hint(FILENAME) or f"Delete that file, so that {sync} can lock the latest versions."

    file = TomlFile(workspace.root / FILENAME, raw, hint)
    file.check_version(FOLLOWING_VERSION)
    top = file.top.with_only("version", "follow", "skill")
    lock = {}
    for table in top.tables("skill"):
        entry = _read_entry(table.with_only(*_EMPTY_TABLE))
        _check_pin(workspace, table, entry)
        if entry.name in lock:
            raise table.invalid(f"{entry.name} is locked twice", "name")
        lock[entry.name] = entry
    return lock, frozenset(top.texts("follow"))


def followed(workspace: Workspace, entries: Iterable[LockEntry]) -> dict[str, str]:
    """Returns the path that each followed entry pins, as a reference."""
    return {entry.name: entry.parsed_pin(workspace).following(None).text for entry in entries if entry.followed}


def with_current_names(lock: Lock, required: Collection[str]) -> Lock:
    """Returns the lock with each entry that has the legacy slug of a required name under that name."""
    unlocked = [name for name in required if name not in lock]
    names = {legacy_slug(name): name for name in unlocked if legacy_slug(name) not in required}
    if lock.keys().isdisjoint(names):
        return lock
    renamed = {}
    for entry in lock.values():
        name = names.get(entry.name, entry.name)
        dependencies = sorted(names.get(dependency, dependency) for dependency in entry.dependencies)
        renamed[name] = entry._replace(name=name, dependencies=tuple(dependencies))
    return renamed


def render(entries: Collection[LockEntry], follows: Collection[str] = ()) -> bytes:
    """Returns the file's bytes: the entries by name, each without its empty and false values."""
    version = FOLLOWING_VERSION if follows or any(entry.followed for entry in entries) else PLAIN_VERSION
    lines = ["# Written by `skills`. Commit it, and do not edit it.", f"version = {version}"]
    if follows:
        lines.append(f"follow = {_toml_value(sorted(follows))}")
    for entry in sorted(entries):
        lines += ["", "[[skill]]"]
        lines += [f"{key} = {_toml_value(value)}" for key, value in entry.to_toml().items() if value]
    return "\n".join([*lines, ""]).encode(errors="replace")


def stale_error(workspace: Workspace, names: list[str]) -> SkillError:
    message = f"skills.lock does not match skills.toml for {first_few(names, 5)}."
    if not (workspace.root / FILENAME).exists():
        message = "There is no skills.lock."
    hint = f"Run {workspace.command('sync')} to write a new skills.lock."
    return SkillError(Code.LOCK_STALE, message, hint, skills=names)


def stale_patch_error(workspace: Workspace, name: str) -> SkillError:
    message = f"{name} has a patch that differs from the one in skills.lock."
    return stale_error(workspace, [name]).amended(message, subject=name)


def reachable(lock: Lock, roots: Iterable[str], without: Container[str] = ()) -> list[str]:
    """Returns `roots` and all that they depend on, each once, in the order met. No path goes through `without`."""
    reached: dict[str, None] = {}
    queue = list(roots)
    for name in queue:
        if name in lock and name not in reached and name not in without:
            reached[name] = None
            queue += lock[name].dependencies
    return list(reached)


def entries_for(lock: Lock, names: Iterable[str]) -> Lock:
    """Returns the entries of those of `names` that are locked, and of all that they depend on."""
    return {name: lock[name] for name in reachable(lock, names)}


def by_folder_name(lock: Lock) -> dict[str, LockEntry]:
    """Returns the entries by each name that they may have in an agent's folder."""
    return {name: entry for entry in lock.values() for name in entry.folder_names}


def with_dependents(
    required_by: Mapping[str, Iterable[str]], names: Iterable[str], up_to: Container[str] = ()
) -> list[str]:
    """Returns `names`, and then all that depend on them, directly or not. `required_by` is what `dependents` gives."""
    reached: dict[str, None] = {}
    queue = list(names)
    for name in queue:
        if name not in reached:
            reached[name] = None
            if name not in up_to:
                queue += required_by.get(name, ())
    return list(reached)


def dependents(lock: Lock) -> dict[str, list[str]]:
    """Returns, for each skill, those that depend on it directly."""
    required_by: dict[str, list[str]] = {name: [] for name in lock}
    for entry in sorted(lock.values()):
        for name in entry.dependencies:
            required_by.setdefault(name, []).append(entry.name)
    return required_by


def _toml_value(value: object) -> str:
    # JSON's strings, lists and booleans are TOML's too, but for one character that TOML wants escaped.
    return _JSON.encode(value).replace("\x7f", r"\u007f")


def _read_entry(table: Table) -> LockEntry:
    name = unicodedata.normalize("NFC", table.get("name", ""))
    dependencies = table.texts("dependencies")
    members = table.texts("holds")
    for folder in (name, *members):
        if not is_name(folder) or folder != slug(folder):
            raise unsafe_name_error(table, folder, "name")
    scalars = {key: empty for key, empty in _EMPTY_TABLE.items() if isinstance(empty, str | bool)}
    fields: dict[str, Any] = {key: table.get(key, empty) for key, empty in scalars.items()}
    patch = patch_path(table)
    return LockEntry(**fields)._replace(name=name, dependencies=dependencies, members=members, patch=patch)


def _check_pin(workspace: Workspace, table: Table, entry: LockEntry) -> None:
    """Raises unless the entry has a full revision and a digest, or is a folder with a relative path."""
    needs = f"{entry.name} needs a source_ref, a subpath, a full revision and a sha256"
    try:
        pin = entry.parsed_pin(workspace)
        workspace.parse(entry.ref)
    except SkillError as error:
        code = Code.UNSAFE if error.code == Code.UNSAFE else Code.CONFIG_INVALID
        raise table.invalid(f"{entry.name} is not locked validly: {error.message}", code=code) from None
    except ValueError:
        raise table.invalid(f"{needs}, and a full commit id in any via") from None
    if any(hop.source.kind != "git" for hop in pin.route):
        raise table.invalid(f"{entry.name} needs a repository and a full commit id in via", "via")
    # The pin is checked as it reads back: an `@` or a `#` in one field must not stand in for another.
    is_own_folder = not pin.revision and entry.source_ref.startswith(".")
    is_exact = bool(pin.revision and re.fullmatch("[0-9a-f]{64}", entry.sha256))
    if not entry.subpath or pin.revision != entry.revision or not (is_exact or is_own_folder):
        raise table.invalid(needs)

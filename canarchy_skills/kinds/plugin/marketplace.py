"""A marketplace: a catalog of plugins that lives in a repository. Each is in a folder of it, or in another source."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from canarchy_skills.discovery.finder import Place
from canarchy_skills.formats.documents import mapping_in, object_lines, read_json, text_in
from canarchy_skills.model.errors import Code, Fault, PartUnavailable, Problem, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import follow, join, slug
from canarchy_skills.model.revision import Revision, is_commit_id
from canarchy_skills.model.source import Source
from canarchy_skills.model.text import decode
from canarchy_skills.references.reference import parse

_GIT_KINDS = ("github", "url", "git-subdir")


class MarketplaceError(SkillError):
    """A mistake in a marketplace's file, which only its owner can correct."""

    def __init__(self, code: str, message: str, problem: Problem | None = None) -> None:
        detail = {"in_marketplace": True, **(problem.fault().detail if problem else {})}
        self._set_faults(Fault(code, message, "Tell the marketplace's owner.", detail, problem))


class MarketplaceEntry(NamedTuple):
    """One plugin as a marketplace lists it."""

    name: str
    fields: Mapping[str, Any]
    """All but its `source`."""
    source: object
    """As it is written."""
    plugin_root: str
    """The folder under which a bare name is."""
    marketplace: str
    """The name of the marketplace that it is in."""
    line: int
    """Where it starts in the marketplace's file."""

    @property
    def kind(self) -> object:
        """The kind of its source, such as "github"."""
        if isinstance(self.source, dict):
            return self.source.get("source")
        return "local" if isinstance(self.source, str) else None

    def place(self) -> Place:
        """Returns where its files are. Raises for a source that is malformed, or that would have to be run."""
        if self.kind in ("npm", "command"):
            what = "an npm package" if self.kind == "npm" else "the output of a command"
            message = f"The plugin {self.name} is {what}, which cannot be pinned. Nothing was run."
            hint = "Install it with the agent's own tools."
            raise PartUnavailable(Code.FETCH_FAILED, message, hint, plugin=self.name, source_kind=self.kind)
        if isinstance(self.source, str):
            if "://" in self.source:
                raise self._invalid_error('has an address in place of a folder, and not {"source": "url", "url": …}')
            is_bare_name = "/" not in self.source and self.source != "."
            return Place(self._folder(join(self.plugin_root, self.source) if is_bare_name else self.source))
        if self.kind == "local":
            return Place(self._folder(self._text("path")))
        if self.kind == "archive":
            return self._archive()
        if self.kind in _GIT_KINDS:
            return self._repository()
        raise self._invalid_error("has no source of a known kind")

    def _repository(self) -> Place:
        address = self._text("repo") or self._text("url")
        if address == "." or address.startswith(("./", "../")):  # Codex writes a folder of the marketplace so.
            return Place(self._folder(join(address, self._text("path"))))
        commit = self._text("sha").lower()
        if commit and not is_commit_id(commit):
            raise self._invalid_error("has a sha that is no full commit id")
        ref = Revision.parse(self._text("ref")) if self._text("ref") and not commit else None
        return Place(self._folder(self._text("path")), self._remote("git", address), ref, commit or None)

    def _archive(self) -> Place:
        digest = self._text("sha256").lower()
        if digest and not re.fullmatch("[0-9a-f]{64}", digest):
            raise self._invalid_error("has a sha256 that is not 64 hex digits")
        return Place("", self._remote("archive", self._text("url")), download_sha256=digest or None)

    def _remote(self, kind: str, address: str) -> Source:
        """Returns the source at an address, which the entry says is of this kind."""
        try:
            ref = parse(f"{kind}+{address}" if address.startswith(("https://", "http://")) else address)
        except SkillError:
            raise self._invalid_error("has no valid address") from None
        source = ref.source
        if source and source.is_path and not os.path.isabs(address):  # It would depend on where a command is run.
            raise self._invalid_error("has no valid address")
        if source and source.kind == "folder" and source.path and kind == "git":
            source = source._replace(kind="git")
        if not source or source.kind != kind or ref.skill or ref.rev or ref.tail:
            raise self._invalid_error(f"has an address that is not that of a whole {kind} source")
        return source

    def _folder(self, path: str) -> str:
        folder = follow("", path)
        if folder is None:
            message = f"The plugin {self.name} is at {path}, which leaves its source."
            raise MarketplaceError(Code.UNSAFE, message)
        return folder

    def _text(self, key: str) -> str:
        value = self.source.get(key) if isinstance(self.source, dict) else None
        if value is not None and not isinstance(value, str):
            raise self._invalid_error(f"has a {key} that is not text")
        return (value or "").strip()

    def _invalid_error(self, problem: str) -> SkillError:
        return MarketplaceError(Code.MANIFEST_INVALID, f"The entry of the plugin {self.name} {problem}.")


class Marketplace(NamedTuple):
    entries: Mapping[str, MarketplaceEntry]
    """By the slug of their names. Of two with one name, this has the first."""
    renames: Mapping[str, Any]
    """The new name of each plugin that had another."""
    warnings: Sequence[str]
    skipped: Sequence[tuple[str, Problem]]
    """The name of each item that gives no entry, and what its author is told."""


def read_marketplace(path: str, data: bytes, limits: Limits) -> Marketplace:
    """Reads the marketplace file at `path`. An entry with no name becomes a warning."""
    limits.check("catalog_bytes", len(data), path)
    document = read_json(data, limits._replace(manifest_bytes=limits.catalog_bytes))
    if not document.is_valid:
        raise SkillError.of([problem.at(path).fault() for problem in document.problems])
    plugins = document.values.get("plugins")
    if not isinstance(plugins, list):
        no_list = Problem(Code.MANIFEST_INVALID, "plugins is missing, or is no list.", field="plugins", path=path)
        raise MarketplaceError(Code.MANIFEST_INVALID, no_list.text, no_list)
    limits.check("source_skills", len(plugins), path)

    plugin_root = str(mapping_in(document.values.get("metadata")).get("pluginRoot") or "")
    title = str(document.values.get("name", ""))
    entries: dict[str, MarketplaceEntry] = {}
    warnings = []
    skipped = []
    lines = iter(object_lines(decode(data), "plugins"))
    for number, item in enumerate(plugins, 1):
        line = next(lines, 1) if isinstance(item, dict) else 1
        fields = dict(mapping_in(item))
        source = fields.pop("source", None)
        name = text_in(fields.get("name"))
        problem = partial(Problem, Code.MANIFEST_INVALID, field="plugins", line=line, path=path)
        if not slug(name):
            warnings.append(f"Not indexed: entry {number} of {path}, because it has no name.")
            name = f"entry {number}"
            skipped.append((name, problem(f"{name} has no name.", "Give it a `name` and a `source`.")))
        elif slug(name) in entries:
            skipped.append((name, problem(f"{name} is listed twice, and only the first can be added.", "Rename one.")))
        else:
            entries[slug(name)] = MarketplaceEntry(name, fields, source, plugin_root, title, line)
    return Marketplace(entries, mapping_in(document.values.get("renames")), warnings, skipped)

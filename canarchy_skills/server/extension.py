"""Skills over MCP: `skills/list`, `skills/get`, and each file as a `skill://NAME/PATH` resource.

The extension is stricter than agents are about names and frontmatter. A skill that it would refuse is served
with its frontmatter written out again, and every other file byte for byte.
"""

from __future__ import annotations

import base64
import logging
import mimetypes
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote

from anyio.to_thread import run_sync
from mcp.extensions.skills import types
from mcp.extensions.skills._frontmatter import parse_frontmatter, render_frontmatter
from mcp.extensions.skills.server import Skills
from mcp.shared.exceptions import MCPError
from mcp.types import (
    INVALID_PARAMS,
    BlobResourceContents,
    ReadResourceRequestParams,
    ReadResourceResult,
    Resource,
    TextResourceContents,
)

from canarchy_skills.formats import agent_skill, frontmatter
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.layout import copies
from canarchy_skills.library.fetch import fetch_all
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.digest import File, sha256
from canarchy_skills.model.envelope import plain
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY, LONGEST_DESCRIPTION
from canarchy_skills.model.text import decode, printable
from canarchy_skills.project import read_project
from canarchy_skills.project.commands import listing, pins
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.server.setup import Setup

T = TypeVar("T")

_PAGE_SIZE = 100


class _Served(NamedTuple):
    """A skill under the name, and with the files, that a client sees."""

    name: str
    copy: Copy

    def uri(self, path: str = ENTRY) -> str:
        return f"skill://{self.name}/{quote(path)}"

    def entry(self) -> types.Skill:
        """Returns the skill as it is listed. Raises `ValueError` if the extension would refuse it."""
        files = [
            types.SkillResource(uri=self.uri(file.path), digest=f"sha256:{file.sha256}", size=file.size)
            for file in self.copy.files
        ]
        return types.Skill(uri=self.uri(), frontmatter=parse_frontmatter(self.copy.read(ENTRY)), resources=files)

    def refusal(self) -> str | None:
        """Returns why the extension would refuse this skill, if it would."""
        try:
            self.entry()
        except ValueError as error:
            return str(error)
        return None


class SkillsExtension(Skills):
    """Serves the project's enabled skills."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(list_skills=self._list, get_skill=self._get)
        self._setup = setup

    async def _list(self, ctx: Any, params: types.ListSkillsRequestParams) -> types.ListSkillsResult:
        return await self._run(_page, params.cursor or "")

    async def _get(self, ctx: Any, params: types.GetSkillRequestParams) -> types.GetSkillResult:
        return await self._run(_skill, params.uri)

    async def list_resources(self, ctx: Any) -> Sequence[Resource]:
        return await self._run(_resources)

    async def read_resource(self, ctx: Any, params: ReadResourceRequestParams) -> ReadResourceResult | None:
        return await self._run(_resource, params.uri) if params.uri.startswith("skill://") else None

    async def _run(self, work: Callable[..., T], *arguments: str) -> T:
        """Does the work in a thread, on a fresh project, and turns a `SkillError` into the protocol's error."""

        def in_session() -> T:
            with read_project(self._setup.open(_log_warning).project) as session:
                return work(session, *arguments)

        try:
            return await run_sync(in_session)
        except SkillError as error:
            raise MCPError(INVALID_PARAMS, f"{error.message} [{error.code}]", plain(error.faults[0])) from None


def _log_warning(warning: str) -> None:
    logging.getLogger(__name__).warning(printable(warning))


def _page(session: ProjectSession, cursor: str) -> types.ListSkillsResult:
    names = [row.name for row in _enabled(session) if row.name > cursor]
    skills = [served.entry() for served in _all_served(session, names[:_PAGE_SIZE])]
    return types.ListSkillsResult(skills=skills, next_cursor=names[_PAGE_SIZE - 1] if names[_PAGE_SIZE:] else None)


def _skill(session: ProjectSession, uri: str) -> types.GetSkillResult:
    served, _ = _locate(session, uri)
    return types.GetSkillResult(skill=served.entry())


def _resources(session: ProjectSession) -> list[Resource]:
    skills = _all_served(session, [row.name for row in _enabled(session)])
    return [Resource(uri=served.uri(), name=served.name, mime_type="text/markdown") for served in skills]


def _resource(session: ProjectSession, uri: str) -> ReadResourceResult:
    """Returns a file as text if it is UTF-8, and otherwise as base64."""
    served, path = _locate(session, uri)
    data = served.copy.read(path)
    mime_type = "text/markdown" if path.endswith(".md") else mimetypes.guess_type(path)[0]
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            text = data.decode()  # Not our `decode`: the client checks these very bytes against the digest.
            return ReadResourceResult(contents=[TextResourceContents(uri=uri, mime_type=mime_type, text=text)])
    blob = base64.b64encode(data).decode()
    return ReadResourceResult(contents=[BlobResourceContents(uri=uri, mime_type=mime_type, blob=blob)])


def _enabled(session: ProjectSession) -> list[listing.Installed]:
    return [row for row in listing.installed(session) if row.enabled]


def _locate(session: ProjectSession, uri: str) -> tuple[_Served, str]:
    """Returns the skill that a `skill://` address is in, and the path of the file."""
    name, _, quoted_path = uri.removeprefix("skill://").partition("/")
    path = unquote(quoted_path)
    # The name is that of an installed skill, or of a member of an installed bundle.
    candidates = [row.name for row in _enabled(session) if name in map(_mcp_name, (row.name, *row.holds))]
    requests = pins.named(session, candidates)
    skills = fetch_all(session.library, list(requests.values()))
    for installed_name, fetched in zip(requests, skills, strict=True):
        for served in _served(installed_name, fetched, session.limits):
            if served.name == name and any(file.path == path for file in served.copy.files):
                return served, path
    raise SkillError(Code.NOT_FOUND, f"No enabled skill has {uri}.", "Call skills/list to see the skills.")


def _all_served(session: ProjectSession, names: list[str]) -> Iterable[_Served]:
    """Returns the skills that can be fetched and served, and warns of the others. Of two namesakes, it is the first."""
    skills, failures = pins.available(session, names)
    by_name: dict[str, _Served] = {}
    for name, fetched in skills.items():
        with failures.catching(name):
            for served in list(_served(name, fetched, session.limits)):  # A bundle is served whole, or not at all.
                by_name.setdefault(served.name, served)
    for error in failures.values():
        session.warn(error.message)
    return by_name.values()


def _served(name: str, fetched: Fetched, limits: Limits) -> Iterator[_Served]:
    """Yields an installed skill, or a bundle's members, in a form that the extension accepts."""
    for copy in copies(Copy(fetched.package, fetched.listing, fetched.read, name), limits):
        served = _Served(_mcp_name(copy.name), copy)
        if served.refusal():
            served = _rewritten(served, limits)
            if reason := served.refusal():
                message = f"{copy.name} cannot be served as a resource: {reason}"
                raise SkillError(Code.MANIFEST_INVALID, message, "Call the tool load_skill for it.")
        yield served


def _rewritten(served: _Served, limits: Limits) -> _Served:
    """Returns `served` with the frontmatter of its SKILL.md rewritten."""
    original = served.copy.read(ENTRY)
    values = agent_skill.read(original, limits).values
    fields: dict[str, Any] = {key: frontmatter.flag_restored(value) for key, value in values.items()}
    fields["name"] = served.name
    fields["description"] = str(values.get("description") or served.name)[:LONGEST_DESCRIPTION]
    data = f"{render_frontmatter(fields)}\n{frontmatter.body(decode(original))}".encode()
    files = [File.of(ENTRY, data) if file.path == ENTRY else file for file in served.copy.files]
    copy = served.copy._replace(files=files, written={**served.copy.written, ENTRY: data})
    return served._replace(copy=copy)


def _mcp_name(name: str) -> str:
    """Returns a name of a-z, 0-9 and single hyphens, as the extension needs. A hash stands in for what is lost."""
    spelled = re.sub("[^a-z0-9]+", "-", name).strip("-")
    if spelled and name.isascii() and len(spelled) <= 64:
        return spelled
    stem = spelled[:55].strip("-") or "skill"
    return f"{stem}-{sha256(name.encode())[:8]}"

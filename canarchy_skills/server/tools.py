"""The tools, each of which answers with the envelope. Their docstrings are what the model reads."""

import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, TypeVar

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from canarchy_skills.context import DEFAULT_BUDGET, Context, Loaded, Read
from canarchy_skills.context.assembly import Assembled
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.maintenance import CacheListing
from canarchy_skills.library.provider import ProviderInfo
from canarchy_skills.library.refresh import Refresh
from canarchy_skills.library.search import Search
from canarchy_skills.model.envelope import envelope, plain
from canarchy_skills.model.errors import Fault, SkillError, disk_errors
from canarchy_skills.model.text import valid_utf8
from canarchy_skills.model.wording import one_line
from canarchy_skills.project import read_project
from canarchy_skills.project.commands import pins
from canarchy_skills.project.commands.listing import Installed
from canarchy_skills.server.schemas import envelope_of
from canarchy_skills.server.setup import Setup

T = TypeVar("T")

LIST_BUDGET = 30_000
"""Characters of JSON, which is under the 10,000 tokens at which clients start to warn."""
_ENVELOPE_ROOM = 1_000
_LONGEST_ECHO = 2_000  # A search repeats this many characters of its query.

# Any tool may fill the cache, which changes nothing that a user would see. The annotations are about all else.
_LOOKS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_SEARCHES = ToolAnnotations(read_only_hint=True, open_world_hint=True)
_COPIES = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=True, open_world_hint=False)
_DOWNLOADS = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=True, open_world_hint=True)

_Name = Annotated[str, Field(description="The skill's name, as list_skills gives it.")]
_Provider = Annotated[str | None, Field(description="One provider's name. The default is all the active ones.")]


@dataclass(frozen=True)
class SkillList:
    skills: Sequence[Installed]
    total: int
    truncated: bool


@dataclass(frozen=True)
class ProviderList:
    providers: Sequence[ProviderInfo]


def add_tools(server: MCPServer[Any], setup: Setup) -> None:
    """Registers every tool with the server."""

    def tool(command: str, annotations: ToolAnnotations) -> Callable[[Callable[..., Any]], None]:
        return partial(_add_tool, server, setup, command, annotations)

    @tool("skills list", _LOOKS)
    def list_skills(
        context: Context, query: Annotated[str, Field(description="The task, or a name.")] = ""
    ) -> SkillList:
        """List the installed skills and what each is for. Call this when a task may have a skill.
        Load a skill marked explicit_only only if the user names it. If the list is truncated, give a query."""
        with read_project(context.project) as session:
            rows = pins.usable(session, query)
        shown = _fitting(context, rows, "Give a query to narrow them.")
        if not rows and not query:
            context.project.library.warn("No skills are installed. skills_search finds some for the user to add.")
        return SkillList(shown, len(rows), len(shown) < len(rows))

    @tool("skills load", _COPIES)
    def load_skill(context: Context, name: _Name) -> Loaded:
        """Get a skill's instructions and a list of its other files. It makes a writable copy and runs nothing.
        If the task needs one of its scripts, run it with base_dir as the working directory."""
        return context.load(name)

    @tool("skills read", _LOOKS)
    def read_skill_resource(
        context: Context, name: _Name, path: Annotated[str, Field(description="As load_skill lists it.")]
    ) -> Read:
        """Read one text file of a skill. A link written NAME:PATH opens with these two arguments.
        A binary file has no text: use it from the skill's base_dir."""
        return context.read(name, path)

    @tool("skills context", _COPIES)
    def load_context(
        context: Context,
        names: Annotated[Sequence[str], Field(description="Installed skills or bundles.")] = (),
        budget: Annotated[int, Field(description="The most characters to return.")] = DEFAULT_BUDGET,
    ) -> Assembled:
        """Get the full instructions of these items and of all that they depend on, as one text.
        With no names, get one line for each installed skill."""
        if names:
            return context.assemble(names, budget=budget, disabled=False)
        return context.index(budget=min(budget, LIST_BUDGET))

    @tool("skills provider list", _LOOKS)
    def skills_provider_list(context: Context) -> ProviderList:
        """List the providers: the named sources of skills that can be searched and fetched from."""
        return ProviderList(context.project.library.providers())

    @tool("skills search", _SEARCHES)
    def skills_search(
        context: Context, query: str = "", provider: _Provider = None, limit: Annotated[int, Field(le=100)] = 20
    ) -> Search:
        """Search the providers for skills, installed or not. The query is a name, a few words or the whole task.
        The best come first. A result's source_ref can be given to skills_fetch, unless its provider is featured:
        only the user can add those."""
        if provider:
            provider = setup.permitted(context.project, provider)
        search = context.project.library.search(query, provider=provider, limit=limit)
        echo = search.query[:_LONGEST_ECHO]
        shown = _fitting(context, search.results, "The others fit less well.", taken=len(json.dumps(echo)))
        return replace(search, query=echo, count=len(shown), results=shown)

    @tool("skills fetch", _DOWNLOADS)
    def skills_fetch(
        context: Context, ref: Annotated[str, Field(description="PROVIDER:SKILL[@REV], or a pin.")]
    ) -> Fetched:
        """Download a provider's skill into the cache, and get its pin, digest and paths. This does not install it."""
        return context.project.library.fetch(setup.permitted(context.project, ref))

    @tool("skills cache list", _LOOKS)
    def skills_cache_list(context: Context) -> CacheListing:
        """List the providers' indexes and the skills that are in the cache."""
        listing = context.project.library.list_cache()
        return replace(listing, skills=_fitting(context, listing.skills, "`skills cache list` prints them all."))

    @tool("skills cache refresh", _DOWNLOADS)
    def skills_cache_refresh(context: Context, provider: _Provider = None) -> Refresh:
        """Bring the providers' indexes up to date with their sources. Installed skills do not change."""
        if provider:
            provider = setup.permitted(context.project, provider)
        return context.project.library.refresh(provider, activate=False)


def _add_tool(
    server: MCPServer[Any], setup: Setup, command: str, annotations: ToolAnnotations, function: Callable[..., Any]
) -> None:
    """Registers a function of a `Context` as a tool that takes its other arguments and returns the envelope."""

    def call(**arguments: Any) -> CallToolResult:
        warnings: list[str] = []
        try:
            with disk_errors():
                data = function(setup.open(warnings.append), **arguments)
        except SkillError as error:
            return enveloped(command, {}, warnings, error.faults)
        faults = getattr(data, "faults", ())  # A search or a refresh can fail in part.
        return enveloped(command, data, warnings, faults)

    # The SDK makes a tool's schemas from its name and signature.
    signature = inspect.signature(function)
    _context, *parameters = signature.parameters.values()
    returns = Annotated[CallToolResult, envelope_of(signature.return_annotation)]
    vars(call)["__signature__"] = signature.replace(parameters=parameters, return_annotation=returns)
    call.__name__ = function.__name__
    server.add_tool(call, description=one_line(function.__doc__ or ""), annotations=annotations)


def enveloped(command: str, data: object, warnings: Sequence[str], faults: Sequence[Fault]) -> CallToolResult:
    """Returns the envelope both as text and as structured content."""
    result = envelope(command, data, dict.fromkeys(warnings), faults)
    # A file's name need not be UTF-8, and the wire must be.
    text = valid_utf8(json.dumps(result, ensure_ascii=False))
    return CallToolResult(content=[TextContent(text=text)], structured_content=json.loads(text), is_error=bool(faults))


def _fitting(context: Context, rows: Sequence[T], advice: str, taken: int = 0) -> Sequence[T]:
    """Returns as many of the first rows as the budget has room for, and warns if that is not all."""
    room = LIST_BUDGET - _ENVELOPE_ROOM - taken
    for count, row in enumerate(rows):
        room -= len(json.dumps(plain(row), ensure_ascii=False)) + len(", ")
        if room < 0:
            context.project.library.warn(f"Showing {count:,} of {len(rows):,} skills. {advice}")
            return rows[:count]
    return rows

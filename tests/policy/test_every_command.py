"""Walks every command and MCP tool with a warm cache. A new one fails here until it is put in one of the lists."""

import click
import pytest
from mcp import Client, StdioServerParameters
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.shared.exceptions import MCPError

from canarchy_skills import Library, Project
from canarchy_skills.cli.app import skills
from tests.project.test_patches import git
from tests.support import everything, skill_md, write_files
from tests.support.cli import SKILLS

DENIED = "SKILL_POLICY_DENIED"
DESCRIPTION = "Speaks of quokkas."

# For each command, the arguments of runs that must be refused. `{pin}` and `{url}` are those of the denied skill.
REFUSING = {
    "search": ["--provider team"],
    "show": ["{pin}"],
    "fetch": ["{pin}", "{pin} --offline", "team:pdf", "pdf --to copy", "starter:skill-author {pin}"],
    "bump": ["pins.sh", "pins.sh --diff"],
    "audit": ["", "{pin}"],
    "add": ["{pin} --as again", "{url} --all", "{url} --follow"],
    "sync": ["", "--locked --offline"],
    "update": [""],
    "enable": ["off"],
    "outdated": [""],
    "diff": ["", "--local", "--base HEAD", "--base HEAD --markdown", "{pin} {pin}"],
    "patch": ["pdf"],
    "verify": [""],
    "load": ["pdf"],
    "read": ["pdf SKILL.md"],
    "context": ["pdf"],
    "provider add": ["again {url}"],
    "cache refresh": ["--provider team"],
    "cache export": ["again.zip {pin}", "again.zip --provider team"],
    "cache import": ["export.zip"],
}
# These succeed, and say nothing of what the skill is for.
LEAVING_OUT = {"search": "", "context": "", "suggest": "", "status": ""}
DELIVERING_NOTHING = {
    *("remove", "disable", "list", "init", "validate", "pack", "schema", "completion"),
    *("provider list", "provider remove", "cache list", "cache dir", "cache verify", "cache prune"),
    *("link", "unlink"),  # Of the author's own folder. What `unlink` restores goes through `sync`'s checks.
    "mcp",  # Its tools are below.
}

REFUSING_TOOLS = {
    "load_skill": {"name": "pdf"},
    "read_skill_resource": {"name": "pdf", "path": "SKILL.md"},
    "load_context": {"names": ["pdf"]},
    "skills_search": {"provider": "team"},
    "skills_fetch": {"ref": "team:pdf"},
    "skills_cache_refresh": {"provider": "team"},
}
TOOLS_LEAVING_OUT = {"list_skills", "load_context", "skills_search", "skills_provider_list", "skills_cache_list"}


def command_names(group=skills, prefix=""):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from command_names(command, f"{name} ") if isinstance(command, click.Group) else [prefix + name]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def pin(home, host, repo):
    """The pin of a skill that was installed, indexed and exported before the project denied its source."""
    repo.commit({"skills/pdf/SKILL.md": skill_md("pdf", DESCRIPTION), "skills/off/SKILL.md": skill_md("off")})
    git(home.cwd, "init")
    git(home.cwd, "commit", "--allow-empty", "-m", "Start")
    library = Library()
    library.add_provider("team", repo.url)
    project = Project(library=library)
    project.add(["team:pdf", "team:off"])
    project.set_enabled(["off"], False)
    pin = library.fetch("team:pdf").pin
    write_files(home.cwd, {"pins.sh": f"skills fetch {pin} # main\n"})
    library.export_cache("export.zip", [pin])
    with (home.cwd / "skills.toml").open("a") as manifest:
        manifest.write(f'\n[policy]\ndeny = ["{repo.url}"]\n')
    host.requests.clear()
    return pin


def test_every_command_is_accounted_for():
    assert set(command_names()) == {*REFUSING, *LEAVING_OUT, *DELIVERING_NOTHING}


def test_no_command_delivers_a_denied_skill(home, host, repo, pin):
    before = everything(home.cwd)
    for command, runs in REFUSING.items():
        for arguments in runs:
            result = home.fails(DENIED, *command.split(), *arguments.format(pin=pin, url=repo.url).split())
            assert DESCRIPTION not in result.stdout or command == "verify"
    for command, arguments in LEAVING_OUT.items():
        assert DESCRIPTION not in home.ok(*command.split(), *arguments.split()).stdout
    assert everything(home.cwd) == before
    assert not host.requests


@pytest.mark.anyio
async def test_no_tool_delivers_a_denied_skill(home, host, pin):
    server = StdioServerParameters(command=str(SKILLS), args=["mcp"], env=home.env, cwd=home.cwd)
    extension = SkillsClientExtension()
    async with Client(server, extensions=[extension]) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == {*REFUSING_TOOLS, *TOOLS_LEAVING_OUT}
        for tool, arguments in REFUSING_TOOLS.items():
            result = await client.call_tool(tool, arguments)
            assert result.structured_content["errors"][0]["code"] == DENIED, tool
        for tool in TOOLS_LEAVING_OUT:
            result = await client.call_tool(tool, {})
            assert not result.is_error, tool
            assert DESCRIPTION not in result.content[0].text, tool
        assert not (await client.list_resources()).resources
        with pytest.raises(MCPError, match=DENIED):
            await client.read_resource("skill://pdf/SKILL.md")
    assert not host.requests


def test_a_copy_that_is_installed_is_reported_with_the_way_out(home, pin):
    assert "`skills remove pdf`" in " ".join(home.ok("list").warnings)
    for command in ("sync", "verify"):
        assert any("`skills remove" in error["hint"] for error in home.fails(DENIED, command).errors)


@pytest.mark.parametrize("is_readable", [True, False])
def test_remove_always_works(home, host, pin, is_readable):
    if not is_readable:
        home.env["CANARCHY_SKILLS_POLICY"] = str(home.path / "missing.toml")
    home.ok("remove", "pdf")
    assert not (home.cwd / ".agents/skills/pdf").exists()
    assert "[policy]" in (home.cwd / "skills.toml").read_text()
    assert not host.requests


def test_a_dependency_from_a_denied_provider_is_refused(home, pin):
    write_files(home.cwd, {"own/SKILL.md": skill_md("own", **{"depends-on": "pdf"})})
    home.ok("remove", "pdf", "off")
    home.fails(DENIED, "add", "./own", "--yes")


def test_an_author_can_validate_under_any_policy(home, set_policy):
    set_policy("allow = []")
    write_files(home.cwd, {"own/SKILL.md": skill_md("own")})
    home.ok("validate", "own")
    home.ok("pack", "own", "--for", "claude")

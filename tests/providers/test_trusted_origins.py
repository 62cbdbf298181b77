"""Unscoped credentials go only to an origin that the user chose, whatever the command and whatever led there."""

import json
import re
import shlex
import shutil

import pytest
from mcp import Client, StdioServerParameters

from tests.policy.test_every_command import command_names
from tests.project.test_patches import git
from tests.providers.samples import SECRET
from tests.providers.test_secrets import PROGRAM, carried
from tests.support import Response, make_writable, skill_md, write_files
from tests.support.cli import SKILLS
from tests.support.plugins import MARKETPLACE, marketplace, plugin_files
from tests.support.submodules import record_submodule
from tests.support.terminal import run_on_terminal

REFUSED = "SKILL_AUTH_FAILED"
HEADER = f"[http]\nextraHeader = Private-Token: {SECRET}\n"
# The skills at the watching host. Each is named for the way that leads to it.
WAYS = ("listed", "listed-locally", "provided", "vendored", "plugged", "needed", "cloned", "adopted")

# The runs of each command. One with `{ref}` or `{name}` is repeated for each way.
RUNS = {
    "search": ["listed", "--provider {source}"],
    "show": ["{ref}", "{name}"],
    "fetch": ["{ref}"],
    "bump": ["pins.sh --diff", "pins.sh --yes"],
    "audit": ["", "{ref}", "{name}"],
    "add": ["{ref} --dry-run --yes", "{source} --list", "--from skills-lock.json --dry-run", "--unmanaged"],
    "sync": ["", "--locked"],
    "list": [""],
    "status": [""],
    "suggest": [""],
    "link": ["draft/cloned"],
    "unlink": ["cloned"],
    "outdated": [""],
    "diff": ["", "--local", "--base HEAD", "{ref} {ref}"],
    "verify": [""],
    "load": ["{name}"],
    "read": ["listed SKILL.md", "vendored SKILL.md", "plugged agents/judge.md"],
    "context": ["", "{name}"],
    "patch": ["cloned"],
    "disable": ["listed"],
    "enable": ["listed"],
    "validate": ["own"],
    "pack": ["own --for claude"],
    "provider add": ["again {source}"],
    "provider list": [""],
    "provider remove": ["again"],
    "cache refresh": [""],
    "cache export": ["all.zip", "locked.zip --locked", "one.zip {ref}", "team.zip --provider team"],
    "cache import": ["locked.zip"],
    "cache list": [""],
    "cache verify": ["--repair"],
    "cache prune": [""],
    "update": ["--yes"],
    "remove": ["vendored"],
}
READING_NO_SOURCE = {"init", "schema", "completion", "cache dir", "mcp"}  # The server's tools are below.
TOOL_CALLS = {
    "list_skills": [{}],
    "load_skill": [{"name": name} for name in WAYS],
    "read_skill_resource": [{"name": name, "path": "SKILL.md"} for name in WAYS],
    "load_context": [{"names": WAYS}],
    "skills_provider_list": [{}],
    "skills_search": [{}, {"provider": "{watched}"}],
    "skills_fetch": [{"ref": "team:provided"}, {"ref": "{watched}#cloned"}],
    "skills_cache_list": [{}],
    "skills_cache_refresh": [{}, {"provider": "{watched}"}],
}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def plant_credentials(home, kind="header"):
    if kind == "header":
        write_files(home.path, {".gitconfig": HEADER})
    else:
        write_files(home.path, {"askpass": PROGRAM})
        home.env |= {"GIT_ASKPASS": f"{home.path}/askpass", "PLANTED": SECRET}


def demand_login(host):
    host.intercept = lambda request, answer: answer() if SECRET in carried(request) else Response(401)


def saw_secret(host):
    return any(SECRET in carried(request) for request in host.requests)


def empty_cache(home):
    cache = home.path / ".cache"
    if cache.exists():
        make_writable(cache)
        shutil.rmtree(cache)


def catalog(url, *names):
    return json.dumps([{"name": name, "url": f"{url}#{name}"} for name in names])


@pytest.fixture
def watcher(new_host):
    return new_host()


@pytest.fixture
def watched(watcher):
    repository = watcher.repository()
    skills = {f"{name}/SKILL.md": skill_md(name) for name in WAYS if name != "plugged"}
    repository.commit(skills | plugin_files("plugged", "plugged"))
    return repository


@pytest.fixture
def refs(home, new_home, host, repo, watcher, watched):
    """Installs a skill of the watching host by each way, and returns the references that lead there indirectly."""
    commit = watched.git("rev-parse", "HEAD").strip()
    record_submodule(repo, "vendor", watched.url, commit)
    entry = {"name": "plugged", "source": {"source": "git-subdir", "url": watched.url, "path": "plugged"}}
    member = skill_md("member", **{"depends-on": "needed"})
    repo.commit(
        {MARKETPLACE: marketplace(entry), "kit/bundle.json": '{"name": "kit"}', "kit/skills/m/SKILL.md": member}
    )
    host.files["/catalog.json"] = catalog(watched.url, "listed").encode()
    host.files["/team.json"] = catalog(watched.url, "provided", "needed").encode()
    adopted = {"source": watched.url, "sourceType": "git", "skillPath": "adopted/SKILL.md"}
    files = {
        "local.json": catalog(watched.url, "listed-locally"),
        "skills-lock.json": json.dumps({"version": 1, "skills": {"adopted": adopted}}),
        "pins.sh": f"skills fetch {watched.url}#cloned@{commit} # main\n",
        "draft/cloned/SKILL.md": skill_md("cloned"),
        "own/SKILL.md": skill_md("own", **{"depends-on": "needed"}),
    }
    write_files(home.cwd, files)
    git(home.cwd, "init")
    git(home.cwd, "commit", "--allow-empty", "-m", "Start")
    new_home().ok("add", f"{watched.url}#cloned", "--agent", "claude", cwd=home.cwd)  # As a teammate did.

    plant_credentials(home)
    plant_credentials(home, "askpass")
    refs = [
        f"{host.url}/catalog.json#listed",
        "./local.json#listed-locally",
        "team:provided",
        f"{repo.url}#vendor/vendored",
        f"{repo.url}#{MARKETPLACE}/plugged",
    ]
    home.ok("provider", "add", "team", f"{host.url}/team.json")
    home.ok("add", "--yes", *refs, f"{repo.url}#kit", "--from", "skills-lock.json")
    assert {skill["name"] for skill in home.ok("list").data["skills"]} == {*WAYS, "kit"}
    watched.commit({f"{name}/new.md": "New.\n" for name in WAYS})
    return refs


def test_every_command_is_walked():
    assert set(command_names()) == {*RUNS, *READING_NO_SOURCE}


@pytest.mark.parametrize("cache", ["warm", "cold"])
@pytest.mark.parametrize("asks_for_login", [False, True], ids=["open", "asking"])
@pytest.mark.anyio
async def test_no_command_or_tool_sends_a_secret_to_a_host_that_others_named(
    home, host, watcher, watched, refs, cache, asks_for_login
):
    def prepare():
        if cache == "cold":
            empty_cache(home)

    if asks_for_login:
        demand_login(watcher)
    watcher.requests.clear()

    server = StdioServerParameters(command=str(SKILLS), args=["mcp", "--allow-source"], env=home.env, cwd=home.cwd)
    async with Client(server) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == set(TOOL_CALLS)
        for tool, calls in TOOL_CALLS.items():
            for arguments in calls:
                prepare()
                await client.call_tool(tool, json.loads(json.dumps(arguments).replace("{watched}", watched.url)))
                assert not saw_secret(watcher), (tool, arguments)
        prepare()
        for resource in (await client.list_resources()).resources if not asks_for_login else ():
            await client.read_resource(resource.uri)
    assert watcher.requests

    values = {"ref": refs, "name": WAYS, "source": [f"{host.url}/catalog.json"]}
    for command, runs in RUNS.items():
        for run in runs:
            variable = next((name for name in values if f"{{{name}}}" in run), "source")
            for value in values[variable]:
                arguments = run.format(**{variable: value}).split()
                if asks_for_login and "--yes" in arguments:  # That would be consent.
                    arguments.remove("--yes")
                prepare()
                result = home.run(*command.split(), *arguments)
                assert result.status == 0 or (asks_for_login and result.status == 3), result.stderr
                assert not saw_secret(watcher), (command, arguments)
    assert saw_secret(host)  # The header is live, and goes where the user chose.


@pytest.mark.parametrize("way", ["catalog", "plugin"])
def test_a_later_command_trusts_an_entrys_host_no_more_than_add_did(home, host, repo, watcher, watched, way):
    plant_credentials(home)
    host.files["/catalog.json"] = catalog(watched.url, "listed").encode()
    entry = {"name": "plugged", "source": {"source": "git-subdir", "url": watched.url, "path": "plugged"}}
    repo.commit({MARKETPLACE: marketplace(entry)})
    added = [f"{host.url}/catalog.json#listed"] if way == "catalog" else [repo.url, "--plugin", "plugged"]
    home.ok("add", *added, "--agent", "claude")
    for command in ("outdated", "audit", "cache export e.zip --locked", "sync"):
        home.ok(*command.split())
        empty_cache(home)
        home.ok(*command.split())
        assert not saw_secret(watcher), command
        home.ok("sync")


@pytest.fixture(params=["header", "askpass"])
def private(request, home, watcher, watched):
    """The reference of a skill whose host wants the user's unscoped credentials."""
    plant_credentials(home, request.param)
    demand_login(watcher)
    return f"{watched.url}#cloned"


@pytest.fixture
def clone(home, private):
    write_files(home.cwd, {"skills.toml": f'[skills]\ncloned = "{private}"\n'})


def test_a_typed_origin_is_remembered(home, watched, private):
    home.ok("add", private)
    watched.commit({"cloned/new.md": "New.\n"})
    for command in ("sync", "audit", "update", "outdated"):
        empty_cache(home)
        home.ok(command)


@pytest.mark.parametrize(
    "run", ["fetch {0}", "show {0}", "audit {0}", "diff {0} {0}", "cache export e.zip {0}", "provider add team {0}"]
)
def test_any_command_trusts_what_is_typed_even_with_no_state_folder(home, private, run):
    if "provider" not in run:  # That locks a file in the state folder.
        write_files(home.path, {".local/state": "In the way."})
    home.ok(*run.format(private).split())


def test_yes_is_consent_and_is_remembered(home, watcher, clone):
    home.fails(REFUSED, "sync")
    assert not saw_secret(watcher)
    home.ok("sync", "--yes")
    empty_cache(home)
    home.ok("sync", "--locked")


def test_the_command_in_the_hint_works_with_no_terminal(home, clone):
    hint = home.fails(REFUSED, "sync").error["hint"]
    home.ok(*shlex.split(re.search("`skills (.*?)`", hint)[1]))
    home.ok("sync")


@pytest.mark.parametrize("answer", ["y", "n"])
def test_a_terminal_is_asked(home, watcher, clone, answer):
    status = run_on_terminal(["sync"], [("never named it", f"{answer}\r")], env=home.env, cwd=home.cwd)
    assert (status, saw_secret(watcher)) == ((0, True) if answer == "y" else (3, False))


def test_consent_to_one_origin_is_none_to_another(home, new_host, watcher, private):
    other = new_host()
    demand_login(other)
    skills = f'[skills]\ncloned = "{private}"\nlisted = "{other.url}/team/skills.git#listed"\n'
    write_files(home.cwd, {"skills.toml": skills})
    dialogue = [("never named it", "y\r"), ("http://", "n\r")]
    assert run_on_terminal(["sync"], dialogue, env=home.env, cwd=home.cwd) == 3
    assert sorted([saw_secret(watcher), saw_secret(other)]) == [False, True]


def test_bump_asks_too(home, watched, private):
    write_files(home.cwd, {"pins.sh": f"skills fetch {private}@{watched.git('rev-parse', 'HEAD').strip()} # main\n"})
    home.fails(REFUSED, "bump", "pins.sh")
    home.ok("bump", "pins.sh", "--yes")


def test_the_projects_own_remote_is_trusted(home, host, watcher, clone):
    git(home.cwd, "init")
    git(home.cwd, "remote", "add", "origin", f"{host.url}/team/project.git")
    home.fails(REFUSED, "sync")
    git(home.cwd, "remote", "set-url", "origin", f"{watcher.url}/team/project.git")
    home.ok("sync")


def test_trust_is_a_file_that_the_user_may_delete(home, watcher, clone):
    record = f".local/state/canarchy-skills/trusted-origins/v1/http%3A%2F%2F127.0.0.1%3A{watcher.url.split(':')[2]}"
    write_files(home.path, {record: ""})
    home.ok("sync")
    (home.path / record).unlink()
    empty_cache(home)
    home.fails(REFUSED, "outdated")


def test_a_provider_in_the_config_is_trusted(home, watcher, clone):
    config = f'[providers.team]\nsource = "{watcher.url}/another.git"\n'
    write_files(home.path, {".config/canarchy-skills/config.toml": config})
    home.ok("sync")


def test_a_mirror_in_the_config_is_trusted_but_not_a_rewritten_scheme(home, watcher, private):
    write_files(home.cwd, {"skills.toml": f'[skills]\ncloned = "{private.replace("http://", "git://")}"\n'})
    home.instead_of("git://", "http://")
    home.fails(REFUSED, "sync")
    home.instead_of(f"{watcher.url.replace('http://', 'git://')}/", f"{watcher.url}/")
    home.ok("sync")


def test_yes_trusts_nothing_when_there_is_nothing_to_send(home, watcher, watched):
    write_files(home.cwd, {"skills.toml": f'[skills]\ncloned = "{watched.url}#cloned"\n'})
    demand_login(watcher)
    assert "never named" not in home.fails(REFUSED, "sync", "--yes").error["hint"]
    plant_credentials(home)
    home.fails(REFUSED, "sync")


@pytest.mark.parametrize("command", ["audit", "show", "fetch"])
def test_pasting_a_pin_that_a_catalog_led_to_trusts_nothing(home, host, watcher, watched, command):
    plant_credentials(home)
    host.files["/catalog.json"] = catalog(watched.url, "listed").encode()
    pin = home.ok("fetch", f"{host.url}/catalog.json#listed").data["pin"]
    empty_cache(home)
    home.ok(command, pin)
    assert not saw_secret(watcher)
    home.ok("fetch", f"{watched.url}#cloned")
    assert saw_secret(watcher)


def test_yes_says_whom_it_trusts_and_a_dry_run_does_not_remember(home, watcher, clone):
    warnings = home.ok("sync", "--yes", "--dry-run").warnings
    assert [warning for warning in warnings if warning.startswith(f"{watcher.url} asked for credentials")]
    empty_cache(home)
    home.fails(REFUSED, "sync")

"""`featured`, with a host on loopback standing in for GitHub. Most of the listed repositories are missing there."""

import os
import pty
import subprocess
import termios
import time
from threading import Barrier, Lock

import pytest
from mcp import Client, StdioServerParameters

from canarchy_skills import Library, Settings
from canarchy_skills.library.featured import repositories
from tests.support import Executable, Response, refused, skill_md, write_files

CONFIG = ".config/canarchy-skills/config.toml"
DAY = 86_400
ADVERTISEMENT = b"000eversion 2\n000cls-refs\n0019fetch=shallow filter\n0000"
POSTGRES = ["prisma/skills:postgres", "supabase/agent-skills:postgres-tuning"]


@pytest.fixture(autouse=True)
def prisma(home, host, monkeypatch):
    del home.env["CANARCHY_SKILLS_FEATURED"]
    monkeypatch.delenv("CANARCHY_SKILLS_FEATURED")
    home.instead_of("https://github.com/", f"{host.url}/")
    publish(host, "supabase/agent-skills", {"postgres-tuning": "Tune Postgres."})
    return publish(host, "prisma/skills", {"postgres": "Set up Postgres."})


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def wait(monkeypatch):
    """Moves this process's clock on."""

    def move(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move


def publish(host, name, descriptions, body="Follow these steps.\n"):
    repository = host.repository(name)
    repository.commit({f"skills/{name}/SKILL.md": skill_md(name, text, body) for name, text in descriptions.items()})
    return repository


def found(home, *arguments):
    return [result["source_ref"] for result in home.ok("search", *arguments).data["results"]]


def searched(library, query="postgres", **options):
    return [result.source_ref for result in library.search(query, **options).results]


def asked(host):
    """Returns the repositories that were contacted since the last call."""
    names = {"/".join(request.path.split("/")[1:3]).removesuffix(".git") for request in host.requests}
    host.requests.clear()
    return names


def test_a_newcomer_searches_shows_and_adds(home, host, new_home):
    search = home.ok("search", "postgres")
    assert [(row["provider"], row["source_ref"]) for row in search.data["results"]] == [
        ("featured", reference) for reference in POSTGRES
    ]
    assert search.warnings == []
    assert not any(b"postgres" in request.body or "postgres" in request.path for request in host.requests)
    assert len(asked(host)) == len(repositories())
    assert found(home, "skill-author")[0] == "starter:skill-author"
    assert asked(host) == set()

    assert home.ok("show", POSTGRES[0]).data["pin"] == search.data["results"][0]["pin"]
    other = new_home()
    other.instead_of("https://github.com/", f"{host.url}/")
    other.ok("add", POSTGRES[0])
    assert (other.cwd / ".agents/skills/postgres/SKILL.md").is_file()


def test_long_references_fit_a_terminal_whole(home, host):
    name = "migrating-stored-procedures-from-other-databases"
    publish(host, "github/awesome-copilot", {name: "Move to Postgres."})
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([home.program, "search", "postgres"], env=home.env | {"NO_COLOR": "1"}, stdout=terminal, check=True)
    os.close(terminal)
    lines = os.read(screen, 4096).decode().splitlines()
    os.close(screen)
    assert f"github/awesome-copilot:{name}" in [line.partition(" ")[0] for line in lines]
    assert max(map(len, lines)) <= 80


def test_no_name_resolves_through_it(home, host):
    home.ok("provider", "add", "featured")
    asked(host)
    assert "`skills search postgres`" in home.fails("SKILL_NOT_FOUND", "fetch", "postgres").error["hint"]
    home.fails("SKILL_NOT_FOUND", "add", "postgres")
    assert "skills search" in home.fails("SKILL_PROVIDER_NOT_FOUND", "fetch", "featured:postgres").error["hint"]
    home.fails("SKILL_PROVIDER_NOT_FOUND", "fetch", "postgres", env={"CANARCHY_SKILLS_DEFAULT_PROVIDER": "featured"})
    assert asked(host) == set()


@pytest.mark.anyio
async def test_a_model_finds_its_skills_and_may_not_fetch_them(home):
    server = StdioServerParameters(command=str(home.program), args=["mcp"], env=home.env, cwd=home.cwd)
    async with Client(server) as client:
        search = await client.call_tool("skills_search", {"query": "postgres"})
        assert [row["source_ref"] for row in search.structured_content["data"]["results"]] == POSTGRES
        for reference in (POSTGRES[0], "featured:postgres", "postgres"):
            assert (await client.call_tool("skills_fetch", {"ref": reference})).is_error


def test_the_first_provider_takes_its_place_unless_it_is_added_too(home, host):
    team = publish(host, "team/skills", {"pdf": "Fill in forms."})
    [warning] = home.ok("provider", "add", "team", team.url).warnings
    assert "`skills provider add featured`" in warning
    assert home.ok("provider", "add", "again", team.url).warnings == []
    assert "`--provider featured`" in home.ok("search", "postgres").warnings[-1]
    assert asked(host) == {"team/skills"}
    assert found(home, "postgres", "--provider", "featured") == POSTGRES
    assert found(home, "postgres") == []
    assert home.ok("provider", "add", "featured").data["skill_count"] == 2
    assert found(home, "postgres") == POSTGRES


def test_it_can_be_switched_off_and_still_answers_to_its_name(home, host):
    assert home.ok("search", "postgres", env={"CANARCHY_SKILLS_FEATURED": "0"}).data["results"] == []
    assert home.ok("provider", "list").data["providers"][-1]["name"] == "featured"
    home.ok("cache", "refresh")
    assert home.ok("provider", "remove", "featured").data["active"] is False
    assert found(home, "postgres") == []
    assert asked(host) == set()
    assert found(home, "postgres", "--provider", "featured") == POSTGRES


def test_a_provider_that_the_config_calls_featured_keeps_the_name(home, host):
    team = publish(host, "team/skills", {"pdf": "Fill in forms."})
    home.fails("INVALID_ARGUMENTS", "provider", "add", "featured", team.url)
    write_files(home.path, {CONFIG: f'[providers.featured]\nsource = "{team.url}"\n'})
    assert found(home, "--provider", "featured") == ["featured:pdf"]
    home.ok("fetch", "featured:pdf")
    assert asked(host) == {"team/skills"}


def test_the_policy_applies_before_any_request_and_to_what_is_cached(home, host):
    write_files(home.path, {CONFIG: '[policy]\nallow = ["github:prisma/skills"]\n'})
    assert found(home, "postgres") == POSTGRES[:1]
    assert asked(host) == {"prisma/skills"}
    write_files(home.path, {CONFIG: "[policy]\nallow = []\n"})
    assert found(home, "postgres") == []
    home.fails("SKILL_POLICY_DENIED", "search", "--provider", "featured")
    assert asked(host) == set()


@pytest.mark.parametrize("status", [401, 403, 404, 429])
@pytest.mark.parametrize("mirror", ["", "git@github.com:"])
def test_it_is_read_without_credentials_prompts_gh_or_ssh(home, host, status, mirror):
    log = home.path / "ran"
    write_files(home.path, dict.fromkeys(("bin/gh", "bin/spy"), Executable(f"#!/bin/sh\necho $0 >> {log}\n".encode())))
    spy = home.path / "bin/spy"
    home.env |= {"PATH": f"{spy.parent}{os.pathsep}{home.env['PATH']}", "GITHUB_TOKEN": "secret"}
    home.env |= dict.fromkeys(("GIT_SSH", "GIT_ASKPASS"), str(spy))
    with (home.path / ".gitconfig").open("a") as config:
        config.write(f"[credential]\nhelper = {spy}\n[http]\nextraHeader = Authorization: Bearer secret\n")
    if mirror:
        home.instead_of("https://github.com/google/", f"{mirror}google/")
    refusal = Response(status, headers={"WWW-Authenticate": "Basic", "Retry-After": "600"})
    host.intercept = lambda request, answer: refusal if "supabase" in request.path else answer()
    home.ok("search", "postgres")
    assert [request.path for request in host.requests if request.headers["Authorization"]] == []
    assert not log.exists()
    home.run("fetch", POSTGRES[1])  # The user names this one.
    assert host.requests[-1].headers["Authorization"]


@pytest.mark.parametrize("network", ["offline", "refuses", "silent", "answers 404 to all"])
def test_without_a_network_the_starter_skills_answer_with_one_warning(home, host, refusing_url, network):
    def stall(request, answer):
        host.closed.wait()
        return Response(500)

    config = (home.path / ".gitconfig").read_text()
    if network == "refuses":
        write_files(home.path, {".gitconfig": config.replace(host.url, refusing_url)})
    host.intercept = stall if network == "silent" else lambda request, answer: Response(404)
    search = home.ok("search", "write a new skill", *["--offline"] * (network == "offline"))
    assert search.data["results"][0]["source_ref"] == "starter:skill-author"
    [warning] = search.warnings
    assert warning.endswith("without --offline." if network == "offline" else "Check your connection.")
    assert "`skills provider remove featured`" in warning

    write_files(home.path, {".gitconfig": config})
    host.intercept = lambda request, answer: answer()
    assert found(home, "postgres") == POSTGRES


def test_named_it_fails_if_none_of_it_can_be_read(home, host):
    host.intercept = lambda request, answer: Response(404)
    home.fails("SKILL_FETCH_FAILED", "search", "--provider", "featured")
    home.fails("SKILL_CACHE_MISS", "search", "--provider", "featured", "--offline")


def test_connections_are_bounded(home, host):
    lock = Lock()
    running = []
    counts = []

    def count(request, answer):
        with lock:
            running.append(request)
            counts.append(len(running))
        time.sleep(0.05)
        with lock:
            running.remove(request)
        return answer()

    host.intercept = count
    home.ok("search", "postgres")
    assert 1 < max(counts) <= 12


@pytest.mark.parametrize("way", ["429", "401 after 200"])
def test_a_throttle_stops_the_rest_until_it_is_over(library, host, warnings, wait, way):
    def throttle(request, answer):
        if way == "429":
            return Response(429, headers={"Retry-After": "50"})
        if request.method == "POST":
            return Response(401)
        return advertisement

    advertisement = Response(200, ADVERTISEMENT, {"Content-Type": "application/x-git-upload-pack-advertisement"})
    host.intercept = throttle
    assert searched(library) == []
    assert len(asked(host)) <= 12
    host.intercept = lambda request, answer: answer()
    warnings.clear()
    assert searched(library) == []
    assert asked(host) == set()
    assert "featured repositories could not be searched" in warnings[0]
    wait(61)
    assert searched(library) == POSTGRES


def test_a_short_throttle_is_waited_out(library, host, warnings):
    refusals = [Response(429, headers={"Retry-After": "1"})]
    host.intercept = lambda request, answer: refusals.pop() if "prisma" in request.path and refusals else answer()
    assert searched(library) == POSTGRES
    assert (refusals, warnings) == ([], [])


def test_a_search_refreshes_it_weekly_and_moves_no_provider(library, host, prisma, wait):
    library.add_provider("own", "prisma/skills")
    assert searched(library, "orm", provider="featured") == []
    prisma.commit({"skills/orm/SKILL.md": skill_md("orm")})
    asked(host)
    wait(6 * DAY)
    assert searched(library, "orm", provider="featured") == []
    assert asked(host) == set()
    wait(2 * DAY)
    assert searched(library, "orm", provider="featured") == ["prisma/skills:orm"]
    for reference in ("own:orm", "orm"):
        error = refused("SKILL_NOT_FOUND", library.fetch, reference)
        assert error.message.endswith("own was last refreshed 8 days ago.")
        assert "`skills cache refresh --provider own`" in error.hint


def test_a_failed_refresh_keeps_the_old_index_and_is_not_tried_again_at_once(library, host, warnings, wait):
    searched(library)
    wait(8 * DAY)
    assert searched(Library(Settings.load(offline=True), warn=warnings.append)) == POSTGRES
    assert warnings == []
    host.intercept = lambda request, answer: Response(400) if "prisma" in request.path else answer()
    assert searched(library) == POSTGRES
    asked(host)
    assert searched(library) == POSTGRES
    assert asked(host) == set()
    [warning] = warnings
    assert "could not be refreshed" in warning


def test_a_proxy_that_refuses_everything_does_not_cost_the_old_indexes(library, host, wait):
    searched(library)
    wait(8 * DAY)
    host.intercept = lambda request, answer: Response(404)
    assert searched(library) == POSTGRES


def test_the_users_providers_are_indexed_in_parallel_too(home, host):
    both = Barrier(2, timeout=30)

    def meet(request, answer):
        if b"ls-refs" in request.body:
            both.wait()
        return answer()

    host.intercept = meet
    sources = {"one": "prisma/skills", "two": "supabase/agent-skills", "same": "prisma/skills"}
    write_files(home.path, {CONFIG: "".join(f'providers.{name}.source = "{sources[name]}"\n' for name in sources)})
    assert found(home, "postgres") == ["one:postgres", "same:postgres", "two:postgres-tuning"]


def test_cache_refresh_moves_it_at_once(home, prisma):
    found(home, "postgres")
    prisma.commit({"skills/orm/SKILL.md": skill_md("orm")})
    [refreshed] = home.ok("cache", "refresh").data["providers"]
    assert (refreshed["provider"], refreshed["skill_count"]) == ("featured", 3)
    assert (refreshed["added"], refreshed["changed"]) == (["prisma/skills:orm"], [])


def test_indexes_that_are_damaged_or_pruned_are_built_again(home, cache):
    found(home, "postgres")
    for path in (cache / "indexes").iterdir():
        path.write_bytes(b"damage")
    assert found(home, "postgres") == POSTGRES
    home.ok("cache", "prune", "--all")
    assert found(home, "postgres") == POSTGRES


def test_the_users_own_wins_a_tie_and_an_original_comes_before_its_copy(home, host):
    publish(host, "anthropics/skills", {"charts": "Draw graphs."})
    publish(host, "antfu/skills", {"charts": "Draw graphs."}, body="Graphs, graphs and more graphs.\n")
    team = publish(host, "team/skills", {"curves": "Draw graphs."})
    assert found(home, "graphs") == ["anthropics/skills:charts", "antfu/skills:charts"]
    publish(host, "mongodb/agent-skills", {"aaa": "Plot data."})
    team.commit({"skills/zzz/SKILL.md": skill_md("zzz", "Plot data.")})
    home.ok("provider", "add", "team", team.url)
    home.ok("provider", "add", "featured")
    home.ok("cache", "refresh")
    assert found(home, "plot") == ["team:zzz", "mongodb/agent-skills:aaa"]


def test_a_repository_that_is_also_a_provider_is_searched_once(home):
    home.ok("provider", "add", "featured")
    home.ok("provider", "add", "prisma/skills")
    assert found(home, "postgres") == ["prisma:postgres", POSTGRES[1]]


def test_near_duplicates_leave_room_unless_the_query_names_their_publisher(home, host):
    publish(host, "stripe/ai", {f"step{number}": f"Stripe invoice {number}." for number in range(7)})
    publish(host, "expo/skills", {"billing": "Among a good many other things, this can send a Stripe invoice too."})
    assert found(home, "invoice").index("expo/skills:billing") == 3
    assert found(home, "stripe invoice").index("expo/skills:billing") == 7

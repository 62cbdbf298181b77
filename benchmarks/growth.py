"""What must not grow with a project: the MCP server's answers with its skills, and the cache with its updates."""

import json
import random
import subprocess
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from .bench import Sample, require
from .rows import Goal, Row
from .sources import commit_texts, generated, lines

_MANY, _FEW = 343, 14
_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}


def mcp(bench, _):
    """Always generated, so that the skill that is loaded is as large in both projects."""
    with ExitStack() as stack:
        projects = {count: stack.enter_context(_served_project(bench, count)) for count in (_MANY, _FEW)}
        yield _server_row(bench, projects, "load_skill", _load)
        yield _server_row(bench, projects, "list_skills with a query", partial(_list, random.Random(0)))


def cache_size(bench, _):
    """Only bytes count here, so it runs once and without the link."""
    yield _cache_row(bench, "updated", "in 41 files", _add_or_update)
    yield _cache_row(bench, "unnamed", "that is fetched with no path", _fetch_with_no_path)


def _cache_row(bench, name, title, get_latest):
    source = generated(bench.host, name, skills=1)
    commit_texts(source, {f"{source.path}/references/{n}.md": "\n".join(lines(n, 700)) for n in range(40)})
    instructions = source.files["SKILL.md"].decode()
    with bench.host_with(intercept=lambda _, answer: answer()), bench.home() as home:
        get_latest(bench, home, source)
        cache = home.path / ".cache/canarchy-skills"
        before = _bytes_on_disk(cache)
        for number in range(20):
            commit_texts(source, {f"{source.path}/SKILL.md": f"{instructions}Edit {number}.\n"})
            entry = get_latest(bench, home, source) / "SKILL.md"
            require(entry.read_text().endswith(f"Edit {number}.\n"), "the update did not arrive")
        goal = Goal("times its size before", _bytes_on_disk(cache) / before, limit=1.5, aim=1.1)
    return Row(f"The cache after 20 one-line updates of a 2 MB skill {title}", {}, [goal])


def _add_or_update(bench, home, source):
    folder = home.cwd / ".agents/skills" / source.name
    command = ["update"] if folder.exists() else ["add", source.reference]
    bench.skills(home, *command, "--yes")
    return folder


def _fetch_with_no_path(bench, home, source):
    """Each fetch must find the skill again."""
    _, data = bench.skills(home, "fetch", source.repository.url)
    return Path(data["path"])


def _bytes_on_disk(folder):
    """As `du` counts: whole blocks, folders too, and a file with several links once."""
    statuses = [path.lstat() for path in folder.rglob("*")]
    return sum({status.st_ino: 512 * status.st_blocks for status in statuses}.values())


def _server_row(bench, projects, title, work):
    def turn():
        for count, (source, call) in projects.items():
            yield f"{count} skills", work(source, call)

    list(turn())  # The first call imports what the others use, and makes the working copy.
    samples = bench.medians(turn, runs=15 * bench.runs)
    many, few = samples.values()
    return Row(f"MCP {title}", samples, [Goal(f"times {_FEW} skills", many.seconds / few.seconds, limit=3, aim=1.5)])


def _load(source, call):
    sample, data = call("load_skill", name=source.name)
    require(data["instructions"].endswith(source.files["SKILL.md"].decode()[-100:]), "the instructions differ")
    return sample


def _list(seeded, source, call):
    """Each query has other words, as the server remembers where it found a word."""
    words = source.files["SKILL.md"].decode().split()
    sample, data = call("list_skills", query=" ".join(seeded.sample(words[10:], 6)))
    require(data["skills"], "no skill was found")
    return sample


@contextmanager
def _served_project(bench, count):
    """Yields the source of a project's skills, and a function that times one call of a tool on its running server."""
    source = generated(bench.host, f"served{count}", skills=count)
    with bench.home() as home:
        bench.skills(home, "add", source.repository.url, "--all", "--yes")
        command = [bench.programs["skills"], "mcp"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=home.cwd, env=home.env, encoding="utf-8", **pipes) as server:

            def send(**message):
                print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

            def call(tool, **arguments):
                start = time.perf_counter()
                send(id=2, method="tools/call", params={"name": tool, "arguments": arguments})
                line = server.stdout.readline()
                seconds = time.perf_counter() - start
                answer = json.loads(line or "{}").get("result", {}).get("structuredContent", {})
                require(answer.get("ok"), f"{tool} failed: {line[:2000]}")
                return Sample(seconds, peak_bytes=0, link_bytes=0, requests=0), answer["data"]

            send(id=1, method="initialize", params=_HELLO)
            require(server.stdout.readline(), "the server did not start")
            send(method="notifications/initialized")
            yield source, call

"""What is measured, and the figure that each row must reach. Rows that need one source take the last."""

import shutil
from dataclasses import dataclass, replace
from statistics import median

from tests.support import Repository

from . import tools
from .bench import require
from .packs import Recorder
from .sources import commit, commit_texts, generated, lines

_PYTHON = "python -c pass"


@dataclass(frozen=True)
class Goal:
    unit: str
    measured: float
    limit: float
    aim: float | None = None
    is_minimum: bool = False

    @property
    def met(self):
        return self.measured >= self.limit if self.is_minimum else self.measured <= self.limit


@dataclass(frozen=True)
class Row:
    title: str
    samples: dict
    goals: list


def fetch(bench, sources):
    contenders = tools.ALWAYS | {name: peer for name, peer in tools.PEERS.items() if name in bench.programs}

    def row(source):
        def turn():
            for name, tool in contenders.items():
                with bench.home() as home:
                    yield name, tool(bench, home, source)
                    if name in tools.WITH_A_CACHE:
                        yield f"{name} again", tool(bench, home, source)

        samples = bench.medians(turn)
        goals = [
            times(samples, "skills", tools.PARTIAL, limit=1, aim=0.7),
            times(samples, "skills", tools.TUNED, limit=1, aim=0.8),
        ]
        return Row(f"Cold fetch of {source.name} from {source.title}", samples, goals)

    return map(row, sources())


def tls(bench, sources):
    """It takes the smallest source, where the cost of TLS shows most."""
    source = sources()[0]
    with bench.with_tls() as secure:
        source = replace(source, repository=secure.host.serve(source.title, source.repository.path))
        samples = from_empty_homes(secure, source, {"skills": tools.skills, tools.TUNED: tools.tuned_clone})
    goal = times(samples, "skills", tools.TUNED, limit=1, aim=0.8)
    yield Row(f"Cold fetch of {source.name} from {source.title}, with TLS", samples, [goal])


def add(bench, sources):
    for source in sources():
        samples = from_empty_homes(bench, source, {"skills": tools.skills_add, tools.PARTIAL: tools.partial_clone})
        goal = times(samples, "skills", tools.PARTIAL, limit=0.9, aim=0.6)
        yield Row(f"Cold add of {source.name} from {source.title}", samples, [goal])


def ten_pins(bench, _):
    """Always generated, so that the one skill is as large as each of the ten."""
    source = generated(bench.host, "pinned", skills=18, references=2)
    ten = [replace(source, path=f"skills/pinned-{number}") for number in range(1, 11)]
    batches = {"ten pins": ten, "one pin": ten[:1]}
    head = source.repository.git("rev-parse", "HEAD")

    def fetch_pins(home, skills):
        sample, data = bench.skills(home, "fetch", *(f"{skill.reference}@{head}" for skill in skills))
        for skill, fetched in zip(skills, data["skills"] if len(skills) > 1 else [data], strict=True):
            skill.require_in(fetched["path"])
        return sample

    def cold_turn():
        for name, skills in batches.items():
            with bench.home() as home:
                yield name, fetch_pins(home, skills)

    def cached_turn():
        for name, skills in batches.items():
            sample = fetch_pins(filled_home, skills)
            require(sample.requests == 0, "it used the network")
            yield name, sample

    cold = bench.medians(cold_turn)
    with bench.home() as filled_home:
        fetch_pins(filled_home, ten)
        cached = bench.medians(cached_turn, runs=5 * bench.runs)
    for state, samples in {"cold": cold, "cached": cached}.items():
        yield Row(f"Ten pins from one repository, {state}", samples, [times(samples, *batches, limit=1.3, aim=1.1)])


def index(bench, sources):
    source = sources()[-1]

    def turn():
        with bench.home() as home:
            sample, _ = _add_provider(bench, home, source)
            yield "skills", sample
            _search_for(bench, home, source)
        with bench.home() as home:
            yield tools.SHALLOW, tools.shallow_clone(bench, home, source)

    samples = bench.medians(turn)
    goal = times(samples, "skills", tools.SHALLOW, limit=0.4, aim=0.2)
    yield Row(f"Cold index of {source.title}", samples, [goal])


def refresh(bench, sources):
    source = sources()[-1]
    copy = bench.folder / "changing.git"  # The user's repository is never written to.
    Repository(bench.folder).git("clone", "--bare", source.repository.path, copy)
    repository = bench.host.serve("changing/skills", copy)
    branch = repository.git("symbolic-ref", "HEAD")
    recorder = Recorder(bench.host.intercept)
    downloads = []

    def refreshed():
        sample, data = bench.skills(home, "cache", "refresh")
        require(data["providers"][0]["commit"] == repository.git("rev-parse", "HEAD"), "the index is stale")
        return sample

    def turn():
        yield "nothing new", refreshed()
        edited = source.files["SKILL.md"] + b"Edit %d.\n" % len(downloads)
        commit(copy, branch, [(f"{source.path}/SKILL.md", edited)], parent=f"{branch}^0")
        with bench.host_with(intercept=recorder):
            yield "one skill changed", refreshed()
        blobs = recorder.take_blobs(repository)
        require(repository.git("rev-parse", f"HEAD:{source.path}/SKILL.md") in blobs, "the edit was not read")
        downloads.append(len(blobs))

    with bench.home() as home:
        bench.skills(home, "provider", "add", "bench", repository.url)
        samples = bench.medians(turn)
    goals = [
        Goal("requests with nothing new", samples["nothing new"].requests, limit=2),
        Goal("files downloaded with one skill changed", max(downloads), limit=1),
    ]
    yield Row(f"Refresh of {source.title}", samples, goals)


def pin(bench, sources):
    source = sources()[-1]

    def fetch_pin():
        sample, data = bench.skills(home, "fetch", fetched["pin"])
        source.require_in(data["path"])
        return sample

    with bench.home() as home:
        _, fetched = bench.skills(home, "fetch", source.reference)
        yield beside_python(bench, home, "Cached pin", fetch_pin, limit=7, aim=4)


def search(bench, _):
    """Always generated: a real repository of this size is mostly copies, which an index holds once."""
    source = generated(bench.host, "searched", skills=6_000)
    description = source.files["SKILL.md"].decode().splitlines()[2]
    words = description.split()[4:7]

    def search_for_words():
        sample, data = bench.skills(home, "search", *words)
        require(data["results"], f"nothing was found for {words}")
        return sample

    with bench.home() as home:
        _, count = _add_provider(bench, home, source)
        title = f"Search in {count:,} skills"
        yield beside_python(bench, home, title, search_for_words, limit=10, aim=6)


def sync(bench, _):
    source = generated(bench.host, "project", skills=18, references=20)

    def sync_again():
        sample, _ = bench.skills(home, "sync")
        source.require_in(home.cwd / ".agents/skills" / source.name)
        return sample

    with bench.home() as home:
        bench.skills(home, "add", source.repository.url, "--all", "--yes")
        require(len(list(home.cwd.glob(".agents/skills/*/SKILL.md"))) == 18, "some skills are not installed")
        yield beside_python(bench, home, "Sync of 18 skills with nothing to do", sync_again, limit=10, aim=6)


def diff(bench, _):
    source = generated(bench.host, "rewritten", skills=1)
    old = lines("old", 8_000)
    new = list(old)
    new[::2] = lines("new", 4_000)

    def turn():
        sample, data = bench.skills(home, "diff")
        require(data["skills"][0]["files"][0]["diff"].count("\n+") > 4_000, "the diff lacks lines")
        yield "diff", sample
        sample, data = bench.skills(home, "outdated")
        require(data["skills"], "the change was not found")
        yield "outdated", sample

    with bench.home() as home:
        _change(source, {"long.md": "\n".join(old)})
        bench.skills(home, "add", source.reference, "--yes")
        _change(source, {"long.md": "\n".join(new)})
        bench.skills(home, "outdated")  # So that neither command pays for the download.
        samples = bench.medians(turn)
    goal = times(samples, "diff", "outdated", limit=3, aim=1.5)
    yield Row("Diff of 8,000 lines with every other one changed", samples, [goal])


def cold_sync(bench, _):
    ten = [generated(bench.host, f"team{number}", skills=18, references=2) for number in range(10)]
    projects = {"10 repositories": ten, "one repository": ten[:1]}
    for name, sources in projects.items():
        with bench.home() as author:
            bench.skills(author, "add", *(source.reference for source in sources), "--yes")
            shutil.copytree(author.cwd, bench.folder / name, ignore=shutil.ignore_patterns(".*"))

    def turn():
        for name, sources in projects.items():
            with bench.home() as teammate:
                shutil.copytree(bench.folder / name, teammate.cwd, dirs_exist_ok=True)
                sample, _ = bench.skills(teammate, "sync", "--locked")
                for source in sources:
                    source.require_in(teammate.cwd / ".agents/skills" / source.name)
                yield name, sample

    samples = bench.medians(turn)
    yield Row("Cold sync from 10 repositories", samples, [times(samples, *projects, limit=3, aim=1.5)])


def scale(bench, _):
    sources = {count: generated(bench.host, f"scale{count}", skills=count) for count in (60_000, 6_000)}

    def turn():
        for count, source in sources.items():
            with bench.home() as home:
                sample, indexed = _add_provider(bench, home, source)
                require(indexed == count, f"{indexed} of {count} skills were indexed")
                yield f"{count:,} skills", sample

    samples = bench.medians(turn)
    goals = [times(samples, *samples, limit=12), _memory(samples["60,000 skills"], limit=500)]
    yield Row("Index of 60,000 generated skills", samples, goals)


def unfiltered(bench, _):
    """Only memory counts here, so it runs once and without the link, which would take 80 seconds."""
    source = generated(bench.host, "heavy", skills=18, ballast_megabytes=500)
    with bench.host_with(filters=False, intercept=lambda _, answer: answer()), bench.home() as home:
        sample = tools.skills(bench, home, source)
    title = "One skill from 500 MB on a host with no filters (one run, no link)"
    yield Row(title, {"skills": sample}, [_memory(sample, limit=300)])


ROWS = {
    measure.__name__.replace("_", "-"): measure
    for measure in (
        *(fetch, tls, add, ten_pins, index, refresh),
        *(pin, search, sync, diff),
        *(cold_sync, scale, unfiltered),
    )
}


def from_empty_homes(bench, source, contenders):
    def turn():
        for name, tool in contenders.items():
            with bench.home() as home:
                yield name, tool(bench, home, source)

    return bench.medians(turn)


def _change(source, texts):
    """Commits these files to the skill of a generated source."""
    commit_texts(source, {f"{source.path}/{name}": text for name, text in texts.items()})


def _add_provider(bench, home, source):
    sample, data = bench.skills(home, "provider", "add", "bench", source.repository.url)
    return sample, data["skill_count"]


def _search_for(bench, home, source):
    sample, data = bench.skills(home, "search", source.name)
    require(source.name in [result["name"] for result in data["results"]], f"{source.name} was not found")
    return sample


def beside_python(bench, home, title, work, limit, aim):
    """A row for work without a network.

    Such runs are short, and a shared machine's speed changes from second to second. So there are more of them, and each
    is compared with the run of Python that follows it.
    """
    ratios = []

    def turn():
        sample = work()
        require(sample.requests == 0, "it used the network")
        python, _ = bench.run(home, bench.python, "-c", "pass")
        ratios.append(sample.seconds / python.seconds)
        yield "skills", sample
        yield _PYTHON, python

    samples = bench.medians(turn, runs=15 * bench.runs)
    return Row(title, samples, [Goal(f"times {_PYTHON}", median(ratios), limit, aim)])


def times(samples, name, baseline, limit, aim=None):
    return Goal(f"times {baseline}", samples[name].seconds / samples[baseline].seconds, limit, aim)


def _memory(sample, limit):
    return Goal("MB of memory", sample.peak_bytes / 1e6, limit)

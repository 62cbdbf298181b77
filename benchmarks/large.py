"""Each command at its usual size and at ten times that, where it may take at most twelve times as long.

There is no link, as its delays would hide work that grows faster than the job.
"""

import itertools

from tests.support.plugins import MARKETPLACE, marketplace, plugin_files

from .bench import require
from .rows import Goal, Row
from .sources import commit_texts, generated

_TAGGED_SKILLS = 20
_SERIAL_NUMBERS = itertools.count()


def large(bench, _):
    with bench.host_with(intercept=lambda _, answer: answer()):
        yield _row(bench, "skills in a project", _project, 300)
        yield _row(bench, "tags", _tags, 2_000)
        yield _row(bench, "entries in a marketplace", _marketplace, 300)
        yield _row(bench, "pins in a file", _pins, 100)


def _row(bench, unit, commands, usual):
    """`commands` makes a job of one size in an empty home, and yields the name and the sample of each command."""
    tenfold = 10 * usual

    def turn():
        for size in (usual, tenfold):
            with bench.home() as home:
                for command, sample in commands(bench, home, size):
                    yield (command, size), sample

    medians = bench.medians(turn)
    samples = {command: sample for (command, size), sample in medians.items() if size == tenfold}
    goals = []
    for command, sample in samples.items():
        baseline = medians[command, usual].seconds
        goals.append(Goal(f"times the {baseline:.2f} s of {command} with {usual:,}", sample.seconds / baseline, 12))
    return Row(f"{tenfold:,} {unit} (no link)", samples, goals)


def _project(bench, home, count):
    source = _new_source(bench, count)
    installed = home.cwd / ".agents/skills"

    sample, _ = bench.skills(home, "add", source.repository.url, "--all", "--yes")
    require(len(list(installed.glob("*/SKILL.md"))) == count, "some skills are not installed")
    yield "add --all", sample

    sample, data = bench.skills(home, "sync")
    require(not data["steps"] and not sample.requests, "it was not idle")
    yield "idle sync", sample

    for command in ("list", "verify"):
        sample, data = bench.skills(home, command)
        require(len(data["skills"]) == count, f"{command} saw {len(data['skills'])} of {count} skills")
        yield command, sample

    changed = _change_every_other_skill(source, count)
    for command in ("outdated", "diff"):
        sample, data = bench.skills(home, command)
        require(len(data["skills"]) == changed, f"{command} found {len(data['skills'])} of {changed} changes")
        yield command, sample

    sample, _ = bench.skills(home, "update", "--yes")
    require(len(list(installed.glob("*/news.md"))) == changed, "some updates are not installed")
    yield "update", sample


def _tags(bench, home, count):
    """A repository that releases its skills one by one, and a project that has them all by a range."""
    source = _new_source(bench, _TAGGED_SKILLS)
    repository = source.repository
    paths = _skill_paths(source, _TAGGED_SKILLS)
    series = [f"refs/tags/{path.removeprefix('skills/')}" for path in paths]
    releases = count // _TAGGED_SKILLS
    head = repository.git("rev-parse", "HEAD")
    packed_refs = "".join(f"{head} {name}-v1.{minor}.0\n" for name in series for minor in range(releases))
    (repository.path / "packed-refs").write_text(packed_refs)

    sample, data = bench.skills(home, "fetch", f"{source.reference}@^1")
    require(data["revision"] == head, "it fetched another commit")
    source.require_in(data["path"])
    yield "fetch by range", sample

    bench.skills(home, "add", *(f"{repository.url}#{path}@^1" for path in paths), "--yes")
    changed = _change_every_other_skill(source, _TAGGED_SKILLS)
    for name in series:
        repository.git("update-ref", f"{name}-v1.{releases}.0", "HEAD")
    sample, data = bench.skills(home, "outdated")
    require(len(data["skills"]) == changed, f"it found {len(data['skills'])} of {changed} new releases")
    yield "outdated", sample


def _marketplace(bench, home, count):
    source = _new_source(bench, 1)
    names = [f"plugin-{number}" for number in range(count)]
    files = {MARKETPLACE: marketplace(*({"name": name, "source": f"./plugins/{name}"} for name in names))}
    for name in names:
        files |= plugin_files(name, f"plugins/{name}", skills=[f"{name}-skill"])
    commit_texts(source, files)

    with bench.home() as other_home:  # So that both commands start cold.
        sample, data = bench.skills(other_home, "add", source.repository.url, "--list")
    require(set(names) <= {row["plugin"] for row in data["results"]}, "some plugins are not listed")
    yield "add --list", sample

    sample, _ = bench.skills(home, "add", source.repository.url, "--plugin", names[-1], "--yes")
    require((home.cwd / f".agents/skills/{names[-1]}-skill/SKILL.md").is_file(), "the plugin is not installed")
    yield "add --plugin", sample


def _pins(bench, home, count):
    source = _new_source(bench, count)
    repository = source.repository
    head = repository.git("rev-parse", "HEAD")
    script = home.cwd / "deploy.sh"
    script.write_text(
        "".join(f"skills fetch '{repository.url}#{path}@{head}'\n" for path in _skill_paths(source, count))
    )
    changed = _change_every_other_skill(source, count)

    sample, _ = bench.skills(home, "bump", script, "--yes")
    moved = script.read_text().count(repository.git("rev-parse", "HEAD"))
    require(moved == changed, f"it moved {moved} pins, and not {changed}")
    yield "bump", sample


def _new_source(bench, skills):
    """Every run has a repository of its own, since it commits to it."""
    return generated(bench.host, f"large{next(_SERIAL_NUMBERS)}", skills)


def _skill_paths(source, count):
    return [f"{source.path.removesuffix('-0')}-{number}" for number in range(count)]


def _change_every_other_skill(source, count):
    """Returns how many have changed."""
    paths = _skill_paths(source, count)[::2]
    commit_texts(source, {f"{path}/news.md": f"What is new in {path}.\n" for path in paths})
    return len(paths)

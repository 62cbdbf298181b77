"""Whole repositories, as publishers' READMEs install them. The sync row takes the last source."""

import shutil

from . import tools
from .bench import require
from .rows import Row, from_empty_homes, times

_NPM = "npm skills"
_COPY = "cp -r"
_INSTALLED = ".agents/skills"


def add_all(bench, sources):
    for source in _with_limits(sources()):
        yield _add_all_row(bench, source)


def warm_sync(bench, sources):
    source = _with_limits(sources())[-1]

    def turn():
        for folder in (home.cwd / ".agents", home.cwd / ".claude", copy):
            shutil.rmtree(folder, ignore_errors=True)
        sample, _ = bench.skills(home, "sync")
        require(sample.requests == 0, "it used the network")
        require(_count_installed(home, source) == count, "some skills are not installed")
        yield "skills", sample
        sample, _ = bench.run(home, "cp", "-r", _INSTALLED, copy)
        yield _COPY, sample

    with bench.home() as home:
        copy = home.path / "copy"
        _skills_add_all(bench, home, source)
        count = _count_installed(home, source)
        samples = bench.medians(turn)
    goal = times(samples, "skills", _COPY, limit=3, aim=1.5)
    yield Row(f"Sync of the {count:,} skills of {source.title} from a warm cache", samples, [goal])


def _with_limits(sources):
    """The limits are for up to some hundreds of skills. The `large` rows say how the time grows beyond that."""
    return [source for source in sources if source.title != "generated/large"]


def _add_all_row(bench, source):
    contenders = {"skills": _skills_add_all, tools.SHALLOW: tools.shallow_clone}
    if _NPM in bench.programs:
        contenders[_NPM] = _npm_add_all
    samples = from_empty_homes(bench, source, contenders)
    goals = [times(samples, "skills", tools.SHALLOW, limit=1.35, aim=1.0)]
    if _NPM in samples:
        goals.append(times(samples, "skills", _NPM, limit=0.95, aim=0.5))
    return Row(f"Cold add --all of {source.title}", samples, goals)


def _skills_add_all(bench, home, source):
    """Without `--json`, since the warnings that a person reads are part of the work."""
    sample, _ = bench.run(home, bench.programs["skills"], "add", source.repository.url, "--all", "--yes")
    _count_installed(home, source)
    return sample


def _npm_add_all(bench, home, source):
    options = ["--skill", "*", "--agent", "codex", "--yes"]
    sample, _ = bench.run(home, bench.programs[_NPM], "add", source.repository.url, *options)
    _count_installed(home, source)
    return sample


def _count_installed(home, source):
    """How many skills the project has, once the source's own is seen to be among them."""
    source.require_in(home.cwd / _INSTALLED / source.name)
    return len(list(home.cwd.glob(f"{_INSTALLED}/*/SKILL.md")))

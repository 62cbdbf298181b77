"""Measure `skills` beside Git and its peers, through real `git http-backend` behind a simulated link.

It exits 1 when a row misses its figure or fails to do its work.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support import Repository
from tests.support.cli import SKILLS

from . import link, report
from .bench import Bench, Failed
from .featured import featured
from .growth import cache_size, mcp
from .large import large
from .quality import quality
from .rows import ROWS
from .sources import generated, local
from .whole import add_all, warm_sync

# Sized like three public repositories, of 3, 12 and 41 MB: name, skills, and references in each.
_GENERATED = [("small", 18, 50), ("medium", 300, 10), ("large", 6000, 1)]
_ROWS = ROWS | {
    "mcp": mcp,
    "cache-size": cache_size,
    "add-all": add_all,
    "warm-sync": warm_sync,
    "large": large,
}
_ROW_NAMES = [*_ROWS, "featured", "quality"]


def main():
    options = _parse_arguments()
    if (options.npm_skills or options.apm) and not options.isolated:
        _restart_with_only_loopback()
    programs = {"skills": options.skills, "npm skills": options.npm_skills, "apm": options.apm, "git": "git"}
    with tempfile.TemporaryDirectory(prefix="skills-benchmark-") as folder:
        bench = Bench(Path(folder), {name: path for name, path in programs.items() if path}, options.runs)
        with closing(bench.host):
            setting = _setting(bench)
            print(*(f"{key}: {value}" for key, value in setting.items()), sep="\n", flush=True)
            results, failures = _measure(bench, options)
    rows = [row for rows in results.values() for row in rows]
    if options.json:
        options.json.write_text(report.as_json(setting, rows, failures))
    if options.chart and results.get("fetch"):
        options.chart.write_text(report.chart(results["fetch"]))
    met = [goal.met for row in rows for goal in row.goals]
    print(f"\n{sum(met)} of {len(met)} figures reached", *(f"{name} failed" for name in failures), sep="; ")
    return 0 if all(met) and not failures else 1


def _measure(bench, options):
    def sources():
        given = [local(bench.host, *source) for source in options.sources]
        return given or [generated(bench.host, *shape) for shape in _GENERATED]

    measures = _ROWS | {"quality": lambda bench, _: quality(bench, options.providers, options.featured)}
    measures["featured"] = lambda bench, _: featured(bench, options.featured)
    inputs = {"featured": options.featured, "quality": options.providers or options.featured}
    default = [name for name in _ROW_NAMES if inputs.get(name, True)]
    results = {name: [] for name in options.only or default}
    failures = {}
    for name, rows in results.items():
        try:
            for row in measures[name](bench, sources):
                rows.append(row)
                print(report.text(row), flush=True)
        except Failed as failure:
            failures[name] = str(failure)
            print(f"\nFAILED {name}: {failure}", flush=True)
    return results, failures


def _setting(bench):
    """What a reader needs to judge the figures."""
    with bench.home() as home:
        versions = {name: bench.run(home, path, "--version")[1] for name, path in bench.programs.items()}
    return {
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        **{name: version.strip() for name, version in versions.items()},
        "link": f"{link.REQUEST_SECONDS * 1000:g} ms a request, {link.CONNECTION_SECONDS * 1000:g} ms more "
        f"for a new connection, {link.BITS_A_SECOND / 1e6:g} Mbit/s",
        "runs": bench.runs,
    }


def _restart_with_only_loopback():
    """Peers are other people's programs, and may call home."""
    namespace = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.call([*namespace, "true"]):
        sys.exit("Peers run only in a network namespace, which needs Linux with `unshare` and `ip`.")
    os.execvp("unshare", [*namespace, sys.executable, "-m", "benchmarks", "--isolated", *sys.argv[1:]])


def _parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("sources", nargs="*", type=_source, metavar="REPO#PATH", help="local repositories, the largest last")
    add("--only", type=_rows, metavar="ROW,…", help=", ".join(_ROW_NAMES))
    add("--providers", nargs="+", type=_repository, metavar="REPO", help="local repositories, for the quality row")
    add("--featured", type=_repository, metavar="FOLDER", help="has OWNER/REPO.git, for the featured and quality rows")
    add("--runs", type=_runs, default=3, metavar="N", help="how many runs a median is of (default: 3)")
    add("--skills", type=_program, default=str(SKILLS), metavar="PATH", help="the command under test")
    add("--npm-skills", type=_program, metavar="PATH", help="npm's `skills`; needs Node 22 on PATH")
    add("--apm", type=_program, metavar="PATH", help="apm-cli's `apm`")
    add("--json", type=Path, metavar="FILE", help="write every figure")
    add("--chart", type=Path, metavar="FILE", help="draw the fetch rows as SVG")
    add("--isolated", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def _source(text):
    folder, _, path = text.rpartition("#")
    path = path.strip("/")
    if not (folder and Path(folder).is_dir() and Repository(folder).git("ls-tree", "HEAD", f"{path}/SKILL.md")):
        raise argparse.ArgumentTypeError(f"{text} is not a repository's folder, `#`, and a skill's path in it")
    return Path(folder).resolve(), path


def _repository(text):
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a repository's folder")
    return Path(text).resolve()


def _rows(text):
    if unknown := set(text.split(",")) - set(_ROW_NAMES):
        raise argparse.ArgumentTypeError(f"{', '.join(unknown)} is not among {', '.join(_ROW_NAMES)}")
    return text.split(",")


def _runs(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def _program(text):
    if not (path := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return os.path.abspath(path)


try:
    sys.exit(main())
except Failed as failure:
    sys.exit(str(failure))

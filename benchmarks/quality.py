"""How often a search finds the right skill, with each of some local repositories as a provider."""

import json
import re
import tomllib
import zlib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import yaml

from canarchy_skills.library.featured import repositories
from tests.support import Repository

from .bench import require
from .rows import Goal, Row

_HERE = Path(__file__).parent


class Case(NamedTuple):
    query: str
    right_names: list  # In which `*` stands for anything.


def quality(bench, providers, featured):
    """Yields a row for each set of queries that the repositories have answers to."""
    require(providers or featured, "it needs repositories: give them with --providers or --featured")
    if providers:
        yield from _among_providers(bench, providers)
    if featured:
        yield from _among_featured(bench, featured)


def _among_providers(bench, folders):
    prompts = [case for folder in folders for case in _published_prompts(Repository(folder))]
    labelled = tomllib.loads((_HERE / "queries.toml").read_text("utf-8"))
    short = [Case(*item) for item in labelled["short"].items()]
    long = [Case(*item) for item in labelled["long"].items()]
    with bench.home() as home:
        found = _search(bench, home, folders, prompts + short + long)

    prompt_sets = {
        "published prompts": prompts,
        "of them, for the skills that the ranking was tuned on": [case for case in prompts if _was_tuned_on(case)],
        "of them, for the other skills": [case for case in prompts if not _was_tuned_on(case)],
    }
    for title, cases in prompt_sets.items():
        if cases:
            first = Goal("right first", _share(cases, found, 1), limit=0.75, aim=0.82, is_minimum=True)
            in_five = Goal("right in five", _share(cases, found, 5), limit=0.93, aim=0.97, is_minimum=True)
            yield Row(f"Search for {len(cases)} {title}", {}, [first, in_five])
    for title, cases in {"short queries": short, "task descriptions": long}.items():
        in_five = Goal("right in five", _share(cases, found, 5), limit=0.85, is_minimum=True)
        yield Row(f"Search for {len(cases)} model-labelled {title}", {}, [in_five])


def _among_featured(bench, folder):
    """Asks one more publisher's prompts at a time. `folder` has it and the featured ones, as OWNER/REPO.git."""
    publishers = {  # How to read the prompts, and the goals for the first place and the first five.
        "samber/cc-skills-golang": (_samber_prompts, {"limit": 0.52, "aim": 0.6}, {"limit": 0.78, "aim": 0.85}),
        "dotnet/skills": (_dotnet_prompts, {"limit": 0.74}, {"limit": 0.86}),
        "cxuu/golang-skills": (_cxuu_prompts, {"limit": 0.79}, {"limit": 0.94}),
    }
    for name in [*publishers, *(repository.address.removeprefix("github:") for repository in repositories())]:
        require((folder / f"{name}.git").is_dir(), f"{folder} has no {name}.git")
    for name, (read, for_first, for_five) in publishers.items():
        publisher = folder / f"{name}.git"
        cases = list(read(Repository(publisher)))
        require(cases, f"{name} has no prompts")
        with bench.home() as home:
            del home.env["CANARCHY_SKILLS_FEATURED"]
            home.instead_of("https://github.com/", f"{folder.as_uri()}/")
            bench.skills(home, "provider", "add", "featured")
            found = _search(bench, home, [publisher], cases)
        first = Goal("right first", _share(cases, found, 1), **for_first, is_minimum=True)
        in_five = Goal("right in five", _share(cases, found, 5), **for_five, is_minimum=True)
        yield Row(f"Search for {len(cases)} prompts of {name}, among the featured publishers", {}, [first, in_five])


def _published_prompts(repository):
    """Returns the prompts in `skills/NAME/**/evals.json` that say that they expect that skill."""
    return _cases((name, entry) for name, entry in _evals(repository) if entry.get("expected_skill") == name)


def _samber_prompts(repository):
    return _cases(_evals(repository))


def _dotnet_prompts(repository):
    files = _files(repository, r"tests/[^/]+/([^/]+)/eval\.yaml")
    scenarios = [(name, scenario) for name, text in files for scenario in yaml.safe_load(text)["scenarios"]]
    return _cases((name, scenario) for name, scenario in scenarios if scenario.get("expect_activation", True))


def _cxuu_prompts(repository):
    document = json.loads(repository.git("show", "HEAD:evals/evals.json"))
    cases = [Case(entry["query"], entry["should_trigger"]) for entry in document["trigger_evals"]]
    cases += [Case(entry["prompt"], entry["target_skills"]) for entry in document["quality_evals"]]
    return [case for case in cases if case.right_names]


def _evals(repository):
    """Yields each entry of `skills/NAME/**/evals.json`, after that name."""
    for name, text in _files(repository, r"skills/([^/]+)/(?:.+/)?evals\.json"):
        document = json.loads(text)
        if isinstance(document, dict):
            document = document.get("evals") or document.get("cases") or []
        for entry in document:
            yield name, entry


def _files(repository, pattern):
    """Yields the text of each file whose path matches, after the skill's name that the pattern captures."""
    for path in repository.git("ls-tree", "-rz", "--name-only", "HEAD").split("\0"):
        if match := re.fullmatch(pattern, path):
            yield match[1], repository.git("show", f"HEAD:{path}")


def _cases(entries):
    """Yields a case for each skill's name and entry, unless the prompt gives that name away."""
    for name, entry in entries:
        prompt = entry.get("question") or entry.get("prompt") or ""
        has_name = name in prompt.lower() or name.replace("-", " ") in prompt.lower()
        if prompt and not has_name:
            yield Case(prompt, [name])


def _was_tuned_on(case):
    return zlib.crc32(case.right_names[0].encode()) % 2 == 0


def _search(bench, home, folders, cases):
    """Adds the folders as providers, and returns the names of the first five results of each query."""
    for number, folder in enumerate(folders):
        bench.skills(home, "provider", "add", f"provider{number}", folder.as_uri())
    queries = [case.query for case in cases]
    file = home.cwd / "queries.json"
    file.write_text(json.dumps(queries))
    _, output = bench.run(home, bench.python, _HERE / "ask.py", file)
    return dict(zip(queries, json.loads(output), strict=True))


def _share(cases, found, places):
    """Returns the share of the cases that have a right skill among the first `places` results."""

    def is_answered(case):
        return any(fnmatchcase(name, right) for name in found[case.query][:places] for right in case.right_names)

    return sum(map(is_answered, cases)) / len(cases)

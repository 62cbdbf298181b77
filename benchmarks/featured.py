"""A newcomer's searches, with local copies of the featured repositories standing in for GitHub."""

from contextlib import contextmanager

from canarchy_skills.library.featured import repositories

from . import tools
from .bench import require
from .rows import Row, beside_python, times
from .sources import local

_CLONED = "NVIDIA/skills"
_QUERY = ("nextjs", "postgres")
_EXPECTED = ("prisma/skills:", "supabase/agent-skills:")


def featured(bench, folder):
    """`folder` has each repository as OWNER/REPO.git."""
    require(folder, "it needs --featured FOLDER")
    sources = {}
    for repository in repositories():
        name = repository.address.removeprefix("github:")
        require((folder / f"{name}.git").is_dir(), f"{folder} has no {name}.git")
        sources[name] = local(bench.host, folder / f"{name}.git", "")

    @contextmanager
    def newcomer():
        with bench.home() as home:
            del home.env["CANARCHY_SKILLS_FEATURED"]
            home.instead_of("https://github.com/", f"{bench.host.url}/")
            yield home

    def search(home):
        sample, data = bench.skills(home, "search", *_QUERY)
        for start in _EXPECTED:
            require(any(found["source_ref"].startswith(start) for found in data["results"]), f"it missed {start}")
        return sample

    def turn():
        with newcomer() as home:
            sample = search(home)
            asked = {"/".join(request.path.split("/")[1:3]).removesuffix(".git") for request in bench.host.requests}
            require(asked == set(sources), "some repositories were not read")
            yield "skills", sample
        with bench.home() as home:
            clone = ("git", "clone", "--quiet", "--depth", "1", sources[_CLONED].repository.url, "clone")
            yield tools.SHALLOW, bench.run(home, *clone)[0]

    samples = bench.medians(turn)
    goal = times(samples, "skills", tools.SHALLOW, limit=1.5, aim=1)
    yield Row(f"First search of {len(sources)} featured repositories, beside a clone of {_CLONED}", samples, [goal])
    with newcomer() as home:
        search(home)
        yield beside_python(bench, home, "Later search of them", lambda: search(home), limit=12, aim=10)

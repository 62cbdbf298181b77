"""Most tests fork the command. That must be as good as starting it."""

import os
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.support import skill_md, write_files


@pytest.mark.parametrize("command", ["--help", "show ./café", "--json fetch ./none", "cache dir", "no-such-command"])
def test_a_fork_prints_what_a_real_start_prints(home, command):
    write_files(home.cwd, {"inner/café/SKILL.md": skill_md("cafe", "Résumés.")})
    options = {"cwd": home.cwd / "inner", "env": {"XDG_CACHE_HOME": home.path / "other"}, "input": "unread\n" * 50_000}
    home.run(*command.split(), **options)  # Both runs then find the same cache.
    forked = home.run(*command.split(), **options)
    home.launcher = None
    assert forked == home.run(*command.split(), **options)


def test_forks_run_side_by_side(new_home, host, repo):
    repo.commit({"pdf/SKILL.md": skill_md("pdf")})
    both_asking = Barrier(2, timeout=60)

    def intercept(request, answer):
        if request.method == "GET":
            both_asking.wait()
        return answer()

    host.intercept = intercept
    homes = [new_home(), new_home()]
    with ThreadPoolExecutor(2) as pool:
        fetched = list(pool.map(lambda home: home.ok("fetch", f"{repo.url}#pdf"), homes))
    for home, envelope in zip(homes, fetched, strict=True):
        assert str(home.path) in envelope.stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Every start is real here.")
def test_only_what_python_reads_as_it_starts_needs_a_real_start(home, launcher):
    assert launcher.can_run(home.program, home.env)
    assert not launcher.can_run(home.program, home.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert not launcher.can_run(home.program, home.env | {"LC_ALL": "en_US.ISO-8859-1"})
    assert not launcher.can_run(home.path / "skills", home.env)

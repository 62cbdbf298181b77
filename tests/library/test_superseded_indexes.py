"""A source's new index replaces its last one, unless something still reads that."""

from tests.support import skill_md


def indexes(home):
    return {path.name for path in (home.path / ".cache/canarchy-skills/v1/indexes").iterdir()}


def commit(repo, number):
    return repo.commit({"skills/pdf/SKILL.md": skill_md("pdf", f"Edition {number}.")})


def test_updates_of_a_source_leave_one_index(home, repo):
    for number in range(3):
        commit(repo, number)
        home.ok("fetch", repo.url)
        assert len(indexes(home)) == 1
    home.ok("fetch", repo.url, "--offline")


def test_a_providers_index_stays_while_the_provider_is_at_its_commit(home, repo):
    commit(repo, 0)
    home.ok("provider", "add", "team", repo.url)
    providers = indexes(home)
    for number in (1, 2):
        commit(repo, number)
        home.ok("fetch", repo.url)
    assert providers < indexes(home)
    assert len(indexes(home) - providers) == 1

    home.ok("cache", "refresh", "--provider", "team")
    commit(repo, 3)
    home.ok("fetch", repo.url)
    assert not providers <= indexes(home)


def test_a_commit_that_is_asked_for_keeps_its_own_index(home, repo):
    first = commit(repo, 0)
    commit(repo, 1)
    home.ok("fetch", f"{repo.url}@{first}")
    home.ok("fetch", repo.url)
    assert len(indexes(home)) == 2

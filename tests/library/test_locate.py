"""`locate` says what a reference may mean, as a fetch would, and downloads no skill's files."""

import pytest

from canarchy_skills.library.alternatives import locate_with_hint
from canarchy_skills.references.reference import parse
from tests.support import refused, skill_md


def locate(library, ref):
    with library.session() as session:
        return locate_with_hint(session, ref)


@pytest.fixture
def repo(repo):
    folders = {"skills/pdf": "pdf", "old/pdf": "pdf", "a/notes": "notes", "b/notes": "notes"}
    repo.commit({f"{folder}/SKILL.md": skill_md(name, body=folder) for folder, name in folders.items()})
    repo.commit({"skills/pdf/data.txt": "Data.\n"})
    return repo


@pytest.mark.parametrize(
    ("ending", "paths", "code"),
    [
        ("#pdf", ["skills/pdf"], None),
        ("#old", ["old/pdf"], None),
        ("#a/notes/SKILL.md", ["a/notes"], None),
        ("#notes", ["a/notes", "b/notes"], "SKILL_AMBIGUOUS"),
        ("#xlsx", [], "SKILL_NOT_FOUND"),
    ],
)
def test_the_candidates_agree_with_a_fetch(library, repo, ending, paths, code):
    refs, error = locate(library, parse(repo.url + ending))
    assert [ref.skill for ref in refs] == paths
    if code:
        assert error.faults == refused(code, library.fetch, repo.url + ending).faults
    else:
        assert (error, library.fetch(repo.url + ending).package.subpath) == (None, paths[0])


@pytest.mark.parametrize("ending", ["#pdf", "#skills/pdf"])
def test_no_file_is_downloaded_until_the_fetch(library, host, repo, warnings, ending):
    blob = repo.git("rev-parse", "HEAD:skills/pdf/data.txt").encode()
    locate(library, parse(repo.url + ending))
    assert not warnings
    assert not any(blob in request.body for request in host.requests)
    library.fetch(repo.url + ending)
    assert any(blob in request.body for request in host.requests)


def test_a_missing_source_is_an_error_and_not_an_empty_answer(library, host):
    refused("SKILL_FETCH_FAILED", locate, library, parse(f"{host.url}/no/such.git#pdf"))

"""Addresses as each host's pages have them."""

import pytest

from canarchy_skills import Code
from canarchy_skills.references.reference import parse
from tests.support import refused

ID = "4f2a9c1" + "0" * 33
DIGEST = "sha256:" + "a" * 64
AZURE = "https://dev.azure.com/org/My%20Project/_git/r"
SERVER = "https://host/bitbucket/projects/KEY/repos/r"
SERVER_CLONE = "https://host/bitbucket/scm/key/r.git"


@pytest.mark.parametrize(
    ("repository", "page", "tail"),
    [
        ("https://codeberg.org/o/r", "/src/branch/feature/x/pdf#usage", "refs/heads/feature/x/pdf"),
        ("https://host/gitea/o/r", "/src/tag/pdf@1.0/pdf/SKILL.md", "refs/tags/pdf@1.0/pdf/SKILL.md"),
        ("https://host/o/r", "/raw/branch/main/SKILL.md?display=source#L1-L3", "refs/heads/main/SKILL.md"),
        ("https://host/o/r", f"/src/commit/{ID}/src/branch/x", f"{ID}/src/branch/x"),
        ("https://host/o/r", f"/commit/{ID}", ID),
        ("https://host/o/r", "/releases/tag/v1", "refs/tags/v1"),
        ("https://bitbucket.org/o/r", "/src/main/pdf/", "main/pdf"),
        ("https://bitbucket.org/o/r", f"/src/{ID}/pdf/?at=feature%2Fx", f"{ID}/pdf"),
        ("https://bitbucket.org/o/r", "/raw/main/pdf/SKILL.md", "main/pdf/SKILL.md"),
        ("https://bitbucket.org/o/r", f"/commits/{ID}", ID),
        ("https://bitbucket.org/o/r", "/commits/tag/v1", "refs/tags/v1"),
        ("https://bitbucket.org/o/r", "/src", None),
        ("https://gitlab.com/g/sub/r", "/-/tags/release%2F1", "release/1"),
        ("https://gitlab.com/g/sub/r", "/-/blame/main/SKILL.md", "main/SKILL.md"),
        ("https://github.com/o/r", f"/pull/7/commits/{ID}", ID),
        ("https://github.com/o/r", "/blob/main/SKILL.md?plain=1&utm_source=x", "main/SKILL.md"),
        ("https://huggingface.co/spaces/o/r", "/blob/main/SKILL.md", "main/SKILL.md"),
    ],
)
def test_a_page_with_the_revision_in_its_path(repository, page, tail):
    assert parse(repository + page)[1:] == parse(repository)._replace(tail=tail)[1:]


@pytest.mark.parametrize(
    ("page", "spelled_out"),
    [
        (f"{AZURE}?path=/skills/a&version=GBnext", f"{AZURE}#skills/a@refs/heads/next"),
        (f"{AZURE}?version=GBfeature%2Fx&path=%2Fa&_a=contents", f"{AZURE}#./a@refs/heads/feature/x"),
        (f"{AZURE}?path=/&version=GTv1", f"{AZURE}@refs/tags/v1"),
        (f"{AZURE}?version=GC{ID}#skills/a", f"{AZURE}#skills/a@{ID}"),
        (f"{AZURE}/commit/{ID}?refName=refs/heads/main", f"{AZURE}@{ID}"),
        ("https://org.visualstudio.com/_git/r?path=/a/SKILL.md", "https://org.visualstudio.com/_git/r#a/SKILL.md"),
        ("http://host:8080/tfs/c/p/_git/r?version=GBx", "http://host:8080/tfs/c/p/_git/r@refs/heads/x"),
        (f"{SERVER}/browse/skills/a?at=refs%2Fheads%2Ffeature%2Fx", f"{SERVER_CLONE}#skills/a@refs/heads/feature/x"),
        (f"{SERVER}/raw/a/SKILL.md?at=v1#3", f"{SERVER_CLONE}#a/SKILL.md@v1"),
        (f"{SERVER}/browse", SERVER_CLONE),
        (f"{SERVER}/commits/{ID}", f"{SERVER_CLONE}@{ID}"),
        ("https://host/users/ann/repos/r/browse/a", "https://host/scm/~ann/r.git#./a"),
        (f"{SERVER}/browse/a.zip?at=v1", f"archive+{SERVER}/raw/a.zip?at=v1"),
        ("https://host/o/r/src/branch/main/a.zip", "archive+https://host/o/r/raw/branch/main/a.zip"),
        ("https://codeload.github.com/o/r/zip/main", "archive+https://codeload.github.com/o/r/zip/main"),
        ("https://skills.sh/o/r/pdf", "o/r:pdf"),
        ("www.skills.sh/o/r", "o/r"),
    ],
)
def test_a_page_means_what_its_reference_does(page, spelled_out):
    assert parse(page)[1:] == parse(spelled_out)[1:]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("https://host/r.git?ref=v1", "@v1"),
        ("https://host/cgit/r/?h=next#pdf", "@next"),
        ("https://github.com/o/r?path=/skills/a", "#skills/a"),
        ("https://github.com/o/r/tree/main/pdf?at=v1", "@v1"),
        ("ssh://git@host/r.git?ref=v1", "@v1"),
        ("file:///srv/r.git?ref=v1", "@v1"),
        ("https://host/get?file=7", "archive+"),
        ("https://github.com/o/r?tab=readme@v1", "Leave out the query"),
        ("https://bitbucket.org/o/r/src/main/pdf?at=next", "?at"),
        (f"{AZURE}?version=next", "GB"),
        (f"{AZURE}?version=GBa&version=GBb", "Leave one"),
        (f"{AZURE}?version=GBa#pdf@b", "Leave one"),
        (f"{AZURE}?path=/a#skills/b", "Leave one"),
        (f"{SERVER}/browse/a?until={ID}", "?until"),
    ],
)
def test_what_could_choose_the_content_is_never_dropped(text, advice):
    error = refused(Code.INVALID_ARGUMENTS, parse, text)
    assert advice in error.message + error.hint


def test_a_path_in_a_query_cannot_leave_its_source():
    refused(Code.UNSAFE, parse, f"{AZURE}?path=/a/%2e%2e/../b")


@pytest.mark.parametrize(
    ("kind", "address"),
    [
        ("archive", "https://codeberg.org/o/r/raw/branch/main/pdf/SKILL.md"),
        ("archive", "https://bitbucket.org/o/r/raw/main/SKILL.md"),
        ("archive", f"{SERVER}/raw/SKILL.md?at=v1"),
        ("git", "https://host/group/sub/src/branch/r"),
        ("git", f"{SERVER}/browse"),
    ],
)
def test_a_pin_whose_address_looks_like_a_page_keeps_its_source(kind, address):
    for place in (f"pdf@{ID if kind == 'git' else DIGEST}", ".", "skills/pdf"):
        ref = parse(f"{address}#{place}")
        assert (ref.source.kind, ref.source.address, ref.tail) == (kind, address, None)

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canarchy_skills import Code, SkillError
from canarchy_skills.references.reference import format_reference, parse
from tests.support import refused

ID, DIGEST = "4f2a9c1" + "0" * 33, "sha256:" + "a" * 64
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=400)


@pytest.mark.parametrize(
    ("text", "provider", "skill", "rev"),
    [
        (" pdf\n", None, "pdf", None),
        ("PDF Tools", None, "PDF Tools", None),
        (f"pdf@{DIGEST}", None, "pdf", DIGEST),
        ("Team:pdf@v1.2", "team", "pdf", "v1.2"),
        ("team:skills/@scope/pdf@feature/x", "team", "skills/@scope/pdf", "feature/x"),
        ("team:pdf@pdf@1.0", "team", "pdf", "pdf@1.0"),
        ("github:pdf", "github", "pdf", None),
    ],
)
def test_a_name(text, provider, skill, rev):
    ref = parse(text)
    assert (ref.source, ref.provider, ref.skill, ref.rev and ref.rev.text) == (None, provider, skill, rev)


@pytest.mark.parametrize(
    ("text", "kind", "address", "skill", "rev"),
    [
        ("o/r", "git", "github:o/r", None, None),
        ("o/r.js.git@main", "git", "github:o/r.js", None, "main"),
        ("o/r:pdf@main", "git", "github:o/r", "pdf", "main"),
        ("github.com/o/r/skills/pdf", "git", "github:o/r", "skills/pdf", None),
        ("https://github.com/o/r.git//skills#pdf@v1", "git", "github:o/r", "skills/pdf", "v1"),
        ("https://gist.github.com/o/1f2e#file-skill-md", "git", "https://gist.github.com/o/1f2e", None, None),
        ("https://h.example/v1/download?slug=a", "archive", "archive+https://h.example/v1/download?slug=a", None, None),
        ("o/r/skills/pdf/", "git", "github:o/r", "skills/pdf", None),
        ("o/r/pdf/SKILL.md", "git", "github:o/r", "pdf/SKILL.md", None),
        ("github:o/r.skill", "git", "github:o/r.skill", None, None),
        (f"github:o/r#a%40b%23%25@{ID.upper()}", "git", "github:o/r", "a@b#%", ID),
        ("HTTPS://www.GitHub.com/o/r.git/", "git", "github:o/r", None, None),
        ("github.com/o/r#readme", "git", "github:o/r", None, None),
        ("https://github.com/o/r?tab=readme-ov-file#usage", "git", "github:o/r", None, None),
        ("https://host/g/r.git#pdf@4f2a9c1", "git", "https://host/g/r.git", "pdf", "4f2a9c1"),
        ("https://host/g/r.git?token=x#pdf", "git", "https://host/g/r.git", "pdf", None),
        ("https://host/g/sub/tree/r.git", "git", "https://host/g/sub/tree/r.git", None, None),
        ("git+https://u:p@Host:8443/r@v1", "git", "https://host:8443/r", None, "v1"),
        ("http://[::1]:8000/r", "git", "http://[::1]:8000/r", None, None),
        ("ssh://git:password@host:2222/~/r.git#pdf", "git", "ssh://git@host:2222/~/r.git", "pdf", None),
        ("git@host:g/r.git#pdf@v1", "git", "git@host:g/r.git", "pdf", "v1"),
        ("git+git@host:g/r.git", "git", "git@host:g/r.git", None, None),
        ("host.example:r@v1", "git", "host.example:r", None, "v1"),
        ("git://token@host/r", "git", "git://host/r", None, None),
        ("file:///srv/a%20b.git/", "git", "file:///srv/a%20b.git", None, None),
        ("./folder#pdf", "folder", "/base/folder", "pdf", None),
        ("../folder#pdf@main", "git", "/folder", "pdf", "main"),
        (f"/a%40b#.@{DIGEST}", "folder", "/a%40b", ".", DIGEST),
        ("./x/pdf.skill.yaml", "folder", "/base/x", "pdf.skill.yaml", None),
        ("dist/pdf.zip", "archive", "/base/dist/pdf.zip", None, None),
        ("SKILL.md", "archive", "/base/SKILL.md", None, None),
        ("https://host/x@1.0/pdf.tgz", "archive", "https://host/x@1.0/pdf.tgz", None, None),
        ("https://host/x.zip?v=2&author=a&token=b#pdf", "archive", "https://host/x.zip?v=2&author=a", "pdf", None),
        ("archive+https://host/get?id=7", "archive", "archive+https://host/get?id=7", None, None),
        ("https://host/c.json#pdf", "catalog", "https://host/c.json", "pdf", None),
        ("https://host/", "catalog", "https://host", None, None),
        ("https://host/.well-known/skills/pdf", "site", "https://host/.well-known/skills/pdf", None, None),
    ],
)
def test_a_source(text, kind, address, skill, rev):
    ref = parse(text, base="/base")
    assert (ref.source.kind, ref.source.address, ref.skill, ref.rev and ref.rev.text, ref.tail) == (
        kind,
        address,
        skill,
        rev,
        None,
    )


@pytest.mark.parametrize(
    ("text", "address", "tail"),
    [
        ("https://github.com/o/r/tree/feature/x/two%20words/", "github:o/r", "feature/x/two words"),
        ("https://github.com/o/r/tree/main/pdf.skill", "github:o/r", "main/pdf.skill"),
        ("https://github.com/o/r/blob/main/pdf/bundle.json#L1", "github:o/r", "main/pdf/bundle.json"),
        ("https://github.com/o/r/releases/tag/v1", "github:o/r", "v1"),
        ("https://raw.githubusercontent.com/o/r/main/SKILL.md?token=x", "github:o/r", "main/SKILL.md"),
        ("https://host/g/sub/r/-/tree/main/pdf?ref_type=heads", "https://host/g/sub/r", "main/pdf"),
    ],
)
def test_a_browsers_address(text, address, tail):
    ref = parse(text)
    assert (ref.source.address, ref.tail, ref.skill, ref.rev) == (address, tail, None, None)


@pytest.mark.parametrize(
    "text",
    [
        *("", "a\nb", "o/r#a%00", "x" * 9000, "team:", "x:pdf", "pdf@", "pdf@a b", "pdf@a..b", "pdf@HEAD~1"),
        *("ftp://host/r", "https://", "https://host:port/r", "https://[/r", "file://host/r", "git@host:/"),
        *("ssh://-oProxyCommand=x/r", "-oProxyCommand=x.y:r", "git@-host:r", "https://github.com/o/r/issues/1"),
        *("pdf.zip@main", f"o/r@{DIGEST}"),
    ],
    ids=lambda text: text[:40],
)
def test_what_is_no_reference(text):
    refused(Code.INVALID_ARGUMENTS, parse, text)


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("git+ssh://git@host:g/r.git", "ssh://git@HOST/GROUP/REPO.git"),
        ("git+https://github.com/o/r.git@v1#subdirectory=skills/pdf", "#skills/pdf@v1"),
        ("git@host:g/r.git@feature/x#pdf", "#pdf@feature/x"),
        ("github.com/o/r/issues/3", "OWNER/REPO/PATH"),
    ],
)
def test_another_tools_spelling_gets_ours(text, offered):
    assert offered in refused(Code.INVALID_ARGUMENTS, parse, text).hint


@pytest.mark.parametrize("text", ["o/r#../x", "o/r#a/%2e%2e/b", "team:..\\x", "https://github.com/o/r/tree/main/../x"])
def test_a_path_cannot_leave_its_source(text):
    refused(Code.UNSAFE, parse, text)


def test_flags_say_the_same_and_may_not_disagree():
    assert parse("o/r", skill="pdf", rev="v1")[1:] == parse("o/r:pdf@v1", rev="v1")[1:]
    assert "--rev says v2" in refused("INVALID_ARGUMENTS", parse, "o/r:pdf@v1", rev="v2").message


STARTS = ["", "./", "o/r", "git@h:", "file:///", "ssh://", "https://", "https://h/", "https://github.com/o/r/"]
PIECES = [*"/:@#?%.\\[]-+=& é", "a", "h.x", "/tree/", "/-/blob/", ".git", ".zip", ".json", ".md", "%40", "token=", ID]
TEXTS = st.builds(lambda start, rest: start + "".join(rest), st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES)))
FOLDERS = st.lists(st.text("a@#%:? é.", min_size=1).filter(lambda part: part.strip(".")), min_size=1).map("/".join)


@SEEDED
@given(TEXTS, FOLDERS)
def test_the_pin_of_any_source_reads_back_as_that_source(text, folder):
    try:
        source = parse(text, base="/base").source
    except SkillError:
        return
    if source and source.kind != "catalog":
        revision = ID if source.kind == "git" else DIGEST
        pinned = parse(format_reference(source.address, folder, revision))
        assert (*pinned.source[:2], pinned.skill, pinned.rev.text) == (source.kind, source.address, folder, revision)


@SEEDED
@given(st.sampled_from(STARTS), st.text())
def test_any_text_gives_a_reference_or_our_error(start, text):
    with suppress(SkillError):
        ref = parse(start + text)
        assert ref.source or ref.skill


def test_the_rev_flag_fills_in_an_empty_revision():
    assert str(parse("team:pdf@", rev="main").rev) == "main"

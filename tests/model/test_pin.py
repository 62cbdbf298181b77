"""A pin keeps its stored spelling, and answers for every source on its route."""

import pytest

from canarchy_skills.model.address import origin_of
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.source import Source
from canarchy_skills.references.pin import Hop, Pin, SourceRevision
from canarchy_skills.references.reference import parse

A, B, C, D = (digit * 40 for digit in "abcd")
OUTER, MIDDLE, INNER, REMOTE = (Source("git", f"github:team/{name}") for name in ("outer", "middle", "inner", "remote"))
ENTRY = ".claude-plugin/marketplace.json/kit"


@pytest.mark.parametrize(
    ("text", "via"),
    [
        (f"github:team/inner#skills/a%40b@{A}", None),
        (f"https://example.test/pdf.zip#.@sha256:{'0' * 64}", None),
        (f"git@example.test:team/inner.git#.@{A}", f"github:team/outer#./vendor@{B}"),
        (f"github:team/inner#pdf@{A}", f"github:team/outer#vendor/pdf/pdf@{B}"),
        (f"github:team/inner#skills/pdf@{A}", f"github:team/outer#tools/documents@{B}"),
        (f"github:team/inner#{ENTRY}/{C}@{A}", f"github:team/outer#vendor/{ENTRY}/{C}@{B}"),
    ],
)
def test_a_stored_pin_reads_back_as_it_was_written(text, via):
    pin = Pin.parse(text, via)
    assert (str(pin), str(pin.start)) == (text, via or text)
    assert pin.reference == parse(via or text)


@pytest.mark.parametrize("text", ["pdf", "github:team/inner#pdf", "github:team/inner#pdf@main", "./folder#pdf@main"])
def test_a_reference_that_can_move_is_no_pin(text):
    with pytest.raises(ValueError, match="not a pin"):
        Pin.parse(text)


def test_a_route_is_followed_from_its_start_and_has_its_files_at_its_end():
    route = (Hop(OUTER, A, "one"), Hop(MIDDLE, B, "two"))
    pin = Pin(INNER, f"{ENTRY}/{D}", C, route, SourceRevision(REMOTE, D))
    assert pin.revisions == [(INNER, C), (OUTER, A), (MIDDLE, B), (REMOTE, D)]
    assert (pin.end, pin.has_own_files) == ((REMOTE, D), False)
    assert pin.following(Revision.of("main")) == parse(f"github:team/outer#one/two/{ENTRY}@main")
    assert pin.following(Revision.of(B)) == parse(f"github:team/outer#one/two/{ENTRY}@{B}")
    assert pin.following(Revision.of(A)) == parse(f"github:team/outer#one/two/{ENTRY}/{D}@{A}")


def test_the_spellings_of_one_source_have_one_identity(tmp_path):
    def identities(*texts):
        return len({parse(str(text)).source.identity for text in texts})

    folder = tmp_path / "skills"
    assert identities("team/skills", "https://www.github.com/team/skills.git/") == 1
    assert identities("https://me:secret@Example.test/team/skills.git", "https://example.test/team/skills") == 1
    assert identities(folder, folder.as_uri()) == 1
    assert identities(folder, f"{folder}.git") == 2
    assert identities("https://example.test/team/skills", "http://example.test/team/skills") == 2


@pytest.mark.parametrize(
    ("address", "origin"),
    [
        ("https://me:secret@Example.test:443/a.git", "https://example.test"),
        ("http://[::1]:8080/a.git", "http://[::1]:8080"),
        ("git@Example.test:a.git", "ssh://example.test"),
        ("git+ssh://git@example.test:22/a.git", "ssh://example.test"),
        ("[git@example.test:2222]:a.git", "ssh://example.test:2222"),
        ("git@[::1]:a.git", "ssh://[::1]"),
        ("https://example.test:port/a.git", None),
        ("helper::example.test/a.git", None),
        ("file:///srv/a.git", None),
        ("/srv/a:b.git", None),
    ],
)
def test_an_address_has_one_origin_in_any_form(address, origin):
    assert origin_of(address) == origin

"""Which text is a pin, and which comment names a revision."""

import pytest

from canarchy_skills.updates.written_pins import scan

COMMIT = "1a" * 20
DIGEST = "2b" * 32
PINS = [
    f"github:acme/skills#skills/pdf@{COMMIT}",
    f"acme/skills:pdf@{COMMIT}",
    f"https://example.com/a/b.git#.@{COMMIT}",
    f"ssh://git@example.com:22/a/b.git#café@{DIGEST}",
    f"git@example.com:a/b.git#skills/pdf@{COMMIT}",
    f"file:///srv/skills.git#pdf@{COMMIT}",
    f"/srv/skills#pdf@sha256:{DIGEST}",
    f"archive+https://example.com/get?id=1&v=2#.@sha256:{DIGEST}",
    f"builtin:starter#skill-author@sha256:{DIGEST}",
    f"github:acme/market#.claude-plugin/marketplace.json/pdf/{COMMIT}@{COMMIT}",
]
SETTINGS = [
    "\ufeff{}",
    "PIN={}",
    'PIN="${{PIN:-{}}}"',
    'cat "$(skills fetch {} --print path)/SKILL.md"',
    'sh -c "./bin/skills fetch {}"',
    'RUN ["skills", "fetch", "{}"]',
    "  - pin: '{}'",
    "pins: [{}, x]",
    '{{"run": "skills fetch \\"{}\\""}}',
    "It's `{}`, or (so they say) not.",
    "See <{}>.",
    "Use {}.",
    "|{}|",
]


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_pin_is_found_in_any_language(setting):
    for pin in PINS:
        assert [found.span.text for found in scan(setting.format(pin)).pins] == [pin]


def test_quotes_allow_spaces():
    pins = [f"github:a/b#my skills/pdf (old)@{COMMIT}", f"/home/me/My Skills/lib#pdf@sha256:{DIGEST}"]
    assert [found.span.text for found in scan(f"skills fetch '{pins[0]}' \"{pins[1]}\"").pins] == pins


def test_what_other_tools_pin_is_left_alone():
    text = f"""
    - uses: actions/checkout@{COMMIT} # v4
    FROM python:3.12@sha256:{DIGEST}
    FROM acme/image:1@sha256:{DIGEST}
    FROM ghcr.io/acme/image:1@sha256:{DIGEST}
    pip install git+https://example.com/a.git@{COMMIT}#egg=a
    - uses: acme/action@{COMMIT[:12]}
    skills fetch github:a/b#pdf@main git@deadbeef.example.com:a/b.git#pdf
    """
    assert scan(text) == ([], [], [], False)


@pytest.mark.parametrize(
    "address", ["$BASE/a.git#pdf", "${BASE}/a.git#pdf", '"$BASE"/a.git#pdf', "github:a/b#$NAME", "a/b"]
)
def test_a_pin_that_is_not_whole_is_reported(address):
    found = scan(f"\r\nskills fetch {address}@{COMMIT}")
    assert (found.pins, found.unread_lines) == ([], [2])


@pytest.mark.parametrize("start", ["skills fetch a/b:pdf", "PIN=github:a/b#pdf"])
def test_a_pin_with_a_short_commit_id_is_reported(start):
    found = scan(f"\n{start}@{COMMIT[:12]}")
    assert (found.pins, found.unread_lines) == ([], [2])


@pytest.mark.parametrize(
    "comment, expected",
    [
        ("# next", ("next", False)),
        ("// release/1.x", ("release/1.x", False)),
        ("# @next", ("next", True)),
        ("# branch: next", ("next", True)),
        ("# noqa # ^1.2", ("^1.2", True)),
        ("<!-- >=1.2, <2 -->", (">=1.2, <2", True)),
        ("# ^1.2 until March", ("^1.2", True)),
        ("# *", ("*", True)),
        ("# the main skill", None),
        ("# ask @ana", None),
        ("# ~1.2 keep on v1", ("~1.2", True)),
        ("# 1.x, until March", ("1.x", True)),
        ("# >=1.2 <2 (for now)", (">=1.2 <2", True)),
        ("# ^1 || ^2.", ("^1 || ^2", True)),
        ("# range: >=1.2, <2 for now", (">=1.2, <2", True)),
        ("# keep on ^1", ("^1", False)),
        ("# @next until March", ("next", False)),
        ("# ~5 minutes", ("~5", False)),
        ("# on x86-64, a=1", None),
        ("# noqa: E501", None),
    ],
)
def test_only_some_comments_name_a_revision(comment, expected):
    assert scan(f"skills fetch {PINS[0]} \\\n  --to x {comment}\n# other").pins[0].comment == expected


def test_a_comment_is_about_the_pins_of_its_own_line_or_command():
    text = f"a {PINS[0]} \\\n && b {PINS[1]} && c {PINS[2]} # ^1"
    assert [bool(pin.comment) for pin in scan(text).pins] == [False, True, True]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("# ^1\nRUN {}", "^1"),
        ("\ufeff# ^1\r\n# Installs pdf.\r\nRUN a \\\r\n && {}", "^1"),
        ("RUN a \\\n  # @next\n  && {}", "next"),
        ("<!-- 1.x -->\n{} # noqa", "1.x"),
        ("# ^1\n{} # ^2", "^2"),
        ("# ^1\n\nRUN {}", None),
        ("# ^1\nRUN a\nRUN {}", None),
        ("RUN a # ^1\nRUN {}", None),
        ("# docs\nRUN {}", None),
        ("# {0} # ^1\nRUN {0}", None),
    ],
)
def test_the_comments_right_above_a_pin_count_too(text, expected):
    comment = scan(text.format(PINS[0])).pins[-1].comment
    assert (comment and comment.rev) == expected

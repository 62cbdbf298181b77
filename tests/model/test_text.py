import sys

import pytest

from canarchy_skills.model.address import bare_user, redact
from canarchy_skills.model.text import as_text, decode, hidden_line, printable
from canarchy_skills.model.wording import command_hint

SCOTLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://user:secret@host/r#pdf@main", "https://host/r#pdf@main"),
        ("https://secret@host/r@main", "https://host/r@main"),
        ("https://user:se/c #r?e@t@host/r@main", "https://host/r@main"),
        ("git+ssh://git:secret@host/r", "git+ssh://git@host/r"),
        ("from http://a:secret@x to http://b:secret@y.", "from http://x to http://y."),
        ("https://host/?next=https://a:secret@x", "https://host/?next=https://x"),
        ("https://host/x?v=1&Private_Token=secret&sig=secret#pdf", "https://host/x?v=1&Private_Token=***&sig=***#pdf"),
    ],
)
def test_secrets_are_taken_out_of_addresses(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@host/r",
        "At http://host:80, or git@host:r",
        "http://host:80/r@main",
        "http://[::1]:80/r@v1",
        "https://h?author=a",
    ],
)
def test_what_is_no_secret_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize("piece", ["a://a:", "token", "@", "?token", ":"])
def test_hostile_text_does_not_make_redaction_hang(piece):
    assert redact("https://h/?" + piece * 300_000 + " = https://u:secret@h").endswith(" = https://h")


@pytest.mark.parametrize("piece", ["@a.bc?", "@a.bc", "a.", "@a/"])
def test_hostile_text_does_not_make_the_search_for_a_password_hang(piece):
    assert bare_user("me:x" + piece * 300_000 + " ") is None


@pytest.mark.parametrize(
    ("data", "text"), [(b"a" * 99 + b"\0", "a" * 99 + "\0"), ("ab".encode("utf-16-le"), None), (b"\xff", None)]
)
def test_a_stray_nul_does_not_make_a_file_binary(data, text):
    assert as_text(data) == text


def test_a_bom_and_line_ends_do_not_matter():
    assert decode("\ufeffé\r\nb\rc\n".encode()) == "é\nb\nc\n"


@pytest.mark.parametrize(("text", "line"), [(f"a\u200d\n{SCOTLAND}", None), ("a\n\U000e0041", 2), ("\u202e", 1)])
def test_hidden_text_is_found_but_a_flag_is_not(text, line):
    assert hidden_line(text) == line


def test_what_a_terminal_would_obey_is_spelled_out():
    assert printable(f"é\x1b[2J\u202e\r\n{SCOTLAND}") == f"é\\x1b[2J\\u202e\n{SCOTLAND}"


@pytest.mark.parametrize(
    ("platform", "argument", "printed"),
    [
        ("linux", "my skills", "'my skills'"),
        ("win32", "pdf", "pdf"),
        ("win32", r"C:\my skills", r'"C:\my skills"'),
        ("win32", "team/skills#pdf", '"team/skills#pdf"'),
        ("win32", "$(calc)", "'$(calc)'"),
    ],
)
def test_a_hint_is_quoted_for_the_systems_shells(monkeypatch, platform, argument, printed):
    monkeypatch.setattr(sys, "platform", platform)
    assert command_hint("add", argument) == f"`skills add {printed}`"

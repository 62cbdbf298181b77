"""Reads the logins in `~/.netrc`, as Git's curl does.

Python's `netrc` refuses the whole file over a comment after a blank line, or a word such as `protocol`. It also
keeps only one account for a machine, and drops the backslash of `DOMAIN\\user`.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from canarchy_skills.disk.files import expand_home
from canarchy_skills.net.login import Login

_STATEMENT = re.compile(
    r"""
      \#[^\n]*
    | macdef\s .*? (?: \n[ \t]*\n | \Z )
    | (?P<key>machine|login|user|password|account) \s+ (?: "(?P<quoted>(?:[^"\\\n]|\\.)*+)" | (?P<plain>\S+) )
    | \S+
    """,
    re.VERBOSE | re.DOTALL,
)


def logins_for(hosts: Collection[str]) -> Iterator[Login]:
    """Yields the login of each entry that names one of `hosts`. A missing file has none."""
    try:
        text = _file().read_text("utf-8-sig", "surrogateescape")
    except OSError:
        return
    for entry in _entries(text):
        user = entry.get("login") or entry.get("user", "")
        password = entry.get("password", "")
        # The `default` entry names no machine. It would go to any host that a catalog names.
        if "machine" in entry and entry["machine"].lower() in hosts and (user or password):
            yield Login(user, password)


def _file() -> Path:
    path = os.environ.get("NETRC") or expand_home("~/.netrc")
    if sys.platform == "win32" and not os.path.exists(path):
        path = expand_home("~/_netrc")
    return Path(path)


def _entries(text: str) -> list[dict[str, str]]:
    """The fields of each entry. Comments, macros and unknown words are skipped."""
    entries: list[dict[str, str]] = [{}]
    for statement in _STATEMENT.finditer(text):
        if statement["key"] == "machine" or statement[0] == "default":
            entries.append({})
        if statement["key"]:
            entries[-1][statement["key"]] = statement["plain"] or re.sub(r"\\(.)", r"\1", statement["quoted"])
    return entries

"""What a text may mean in the grammar of another installer, such as `npx skills` or apm, written in ours.

These are guesses. Only a host can tell which of them exists.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from canarchy_skills.model.paths import join
from canarchy_skills.model.revision import Revision

# A login or an SSH user comes before the path, and `/@scope` is part of it. Any other `@` or `#` ends the address.
_ADDRESS = r"(?:[\w+]+://[^/]*|[^@/:\s]+@[^/:\s]+(?=:))?(?:[^#@]|(?<=/)@)*"
_WEB_ADDRESS = r"(https?://[^/]+|[\w-]+(?:\.[\w-]+)+)/([^?]+)"
_MOST_PARTS_OF_A_REPOSITORY = 6

# Each pattern matches a whole address, and is followed by what that stands for.
_REWRITES = (
    (r"gitlab:(.+/.+)", r"https://gitlab.com/\1"),
    (r"bitbucket:(.+/.+)", r"https://bitbucket.org/\1"),
    (r"([\w-]+/[\w.-]+/(?:tree|blob)/.+)", r"https://github.com/\1"),
    (r"(\w+@[\w.-]+):(\d+/.+)", r"ssh://\1:\2"),
    (r"((?:https://)?dev\.azure\.com/[^/]+/[^/]+)/(?!_git/)(.+)", r"\1/_git/\2"),
    (r"(.+/(?:projects|users)/[^/]+/repos/[^/]+)", r"\1/browse"),  # Bitbucket Data Center
    (r"(https?://.+?)(?<!/-)/((?:tree|blob)/.+)", r"\1/-/\2"),  # GitLab's older pages
)


def other_readings(text: str) -> list[str]:
    """Returns the references that `text` may stand for, the likeliest first. A pin or a version has none."""
    match = re.match(_ADDRESS, text)
    assert match
    typed_address = match[0].rstrip("/")
    readings = []
    for skill, rev in _skills_and_revisions(text[match.end() :]):
        for address, folder in _sources_and_folders(typed_address):
            path = join(folder, skill)
            reading = address  # Not `format_reference`, which would escape a path that is typed with its escapes.
            if path:
                reading += f"#{path}"
            if rev:
                reading += f"@{rev}"
            readings.append(reading)
    return [reading for reading in dict.fromkeys(readings) if reading != text]


def is_surely_a_revision(word: str) -> bool:
    """Whether the word after an `@` is a version, a range, a commit id or a digest, and so no skill's name."""
    revision = Revision.of(word)
    return revision.is_exact or revision.kind == "range" or bool(re.match(r"v?\d+(\.|$)", word))


def _skills_and_revisions(ending: str) -> list[tuple[str, str]]:
    """Returns what may follow an address. For other installers, `#` names a revision and `@` a skill."""
    if ending.startswith("@"):
        after_at, _, after_hash = ending[1:].partition("#")
    else:
        after_hash, _, after_at = ending[1:].partition("@")
    if is_surely_a_revision(after_at):
        return []
    rev, _, path = after_hash.partition(":")
    return [(after_hash, after_at), (after_at or path, rev)]


def _sources_and_folders(typed: str) -> Iterator[tuple[str, str]]:
    """Yields each source that an address may mean, with the folder in it that the rest of the address names."""
    rewritten = [match.expand(new) for pattern, new in _REWRITES if (match := re.fullmatch(pattern, typed))]
    for address in (typed, *rewritten):
        yield address, ""
        yield from _cuts(address)
    # A site needs its scheme. Without one, `skill.zip` or `notes.md` would be a stranger's domain.
    if re.match("https?://[^/]+/", typed) and not re.search(r"\?|\.git(/|$)|github\.com/", typed):
        yield f"catalog+{typed}/.well-known", ""
        yield f"archive+{typed}", ""


def _cuts(address: str) -> list[tuple[str, str]]:
    """Returns each way to cut an address into a repository's and a folder, the longest repository first."""
    marked = re.fullmatch(r"(.+?\.git|.+?/_git/[^/]+|(?:github:)?[\w-]+/[\w.-]+)/+(.+)", address)
    if marked:
        return [(marked[1], marked[2])]
    web = re.fullmatch(_WEB_ADDRESS, address)
    if not web or re.search(r"\.git$|/(-|_git)/", address):
        return []
    origin = web[1]
    parts = web[2].split("/")
    longest = min(len(parts) - 1, _MOST_PARTS_OF_A_REPOSITORY)
    return [("/".join([origin, *parts[:count]]), "/".join(parts[count:])) for count in range(longest, 1, -1)]

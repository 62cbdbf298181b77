"""Other tools' spellings of a reference, such as those of `npx skills` and apm, and ours for each.

An alternative is a guess. Only a host can tell whether it exists.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.paths import join
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.source import Source
from canarchy_skills.references.reference import Reference, parse

# Credentials or an SSH user precede the path, and `/@scope` is part of it. Any other `@` or `#` ends the address.
_ADDRESS = r"(?:[\w+]+://[^/]*|[^@/:\s]+@[^/:\s]+(?=:))?(?:[^#@]|(?<=/)@)*"
_WEB_ADDRESS = r"(https?://[^/]+|[\w-]+(?:\.[\w-]+)+)/([^?]+)"
# A site needs its scheme. Without one, `skill.zip` or `notes.md` would be someone else's domain.
_SITE = r"(?!.*(?:\?|\.git(?:/|$)|github\.com/))https?://[^/]+/.*"
_MOST_PARTS_OF_A_REPOSITORY = 6

_SWAPPED_HINT = "A revision goes after @, and a skill before it: write {}."
_FOLDER_HINT = "For a folder in a repository, write {}."
_PAGE_HINT = "For that page of a repository, write {}."
_ALIAS_HINT = "For what `npx skills` means by that name, write {}."


class Spelling(NamedTuple):
    """One row of a table."""

    pattern: str
    ours: str
    """A template for the pattern's match."""
    hint: str
    """The sentence that suggests it, with `{}` for our spelling."""


# Each matches an address, and `add` may apply it.
SPELLINGS = (
    Spelling(r"gitlab:(.+/.+)", r"https://gitlab.com/\1", "For the repository on GitLab, write {}."),
    Spelling(r"bitbucket:(.+/.+)", r"https://bitbucket.org/\1", "For the repository on Bitbucket, write {}."),
    Spelling(r"([\w-]+/[\w.-]+/(?:tree|blob)/.+)", r"https://github.com/\1", _PAGE_HINT),
    Spelling(r"(\w+@[\w.-]+):(\d+/.+)", r"ssh://\1:\2", "If the number is a port, write {}."),
    Spelling(r"((?:https://)?dev\.azure\.com/[^/]+/[^/]+)/(?!_git/)(.+)", r"\1/_git/\2", "For Azure DevOps, write {}."),
    Spelling(r"(.+/(?:projects|users)/[^/]+/repos/[^/]+)", r"\1/browse", "For Bitbucket Data Center, write {}."),
    Spelling(r"(https?://.+?)(?<!/-)/((?:tree|blob)/.+)", r"\1/-/\2", _PAGE_HINT),  # GitLab's older pages
    Spelling(_SITE, r"catalog+\g<0>/.well-known", "For a site's skills, write {}."),
    Spelling(_SITE, r"archive+\g<0>", "For a download, write {}."),
)
# Each matches a whole reference, and may lead to another owner's skills than that names. So a person has to decide.
_ONLY_SUGGESTED = (
    Spelling(r"[^./~].*", r"./\g<0>", "For the folder here, write {}."),
    Spelling(
        r"(?!gitlab:|bitbucket:|github:)([\w-]+:[^:#@]+/[^:#@/]+)(?<!\.git)([#@].*)?",
        r"\1.git\2",
        "If that is an alias in your SSH or Git config, write {}.",
    ),
    Spelling(r"(git@[\w.-]+)/(.+)", r"\1:\2", "Put a colon after the host: {}."),
    Spelling(r"([\w-]+)/([\w.-]+(?:@.+)?)", r"\1:\2", "For a skill of that provider, write {}."),
    Spelling(r"(?:github:)?coinbase/agentWallet(?![\w.-]).*", "coinbase/agentic-wallet-skills", _ALIAS_HINT),
    Spelling(r"(?:github:)?vercel-labs/vercel-skills(?![\w.-]).*", "vercel-labs/agent-skills", _ALIAS_HINT),
)


class Alternative(NamedTuple):
    """What a text may mean, in our spelling."""

    text: str
    """It has any credentials that were typed, which `ref.text` leaves out."""
    ref: Reference
    hint: str

    @property
    def source(self) -> Source:
        """The source of one that `alternatives` returned."""
        assert self.ref.source
        return self.ref.source


def alternatives(text: str) -> list[Alternative]:
    """Returns the sources that `add` may take `text` to mean, the likeliest first. A pin or a version has none."""
    match = re.match(_ADDRESS, text)
    assert match
    found: dict[Reference, Alternative] = {}
    for skill, rev in _skills_and_revisions(text[match.end() :]):
        for address, folder, hint in _addresses(match[0].rstrip("/")):
            path = join(folder, skill)
            # Not `format_reference`, which would escape a path that is typed with its escapes.
            ours = f"{address}#{path}" if path else address
            if rev:
                ours += f"@{rev}"
            ref = parse_or_none(ours)
            # After a page's address, a `#` is dropped as an anchor. The alternative would mean more than was typed.
            if ref and ref.source and unquote(path) in (ref.skill or ""):
                found.setdefault(ref._replace(text=""), Alternative(ours, ref, hint))
    if typed := parse_or_none(text):
        found.pop(typed._replace(text=""), None)
    return list(found.values())


def suggestions(text: str) -> Iterator[Alternative]:
    """Yields what `text` may mean by the rows that are never applied."""
    for row in _ONLY_SUGGESTED:
        match = re.fullmatch(row.pattern, text)
        if match and (ref := parse_or_none(match.expand(row.ours))):
            yield Alternative(match.expand(row.ours), ref, row.hint)


def parse_or_none(text: str) -> Reference | None:
    """Returns the reference, or None if `text` is not one in our syntax."""
    try:
        return parse(text)
    except SkillError:
        return None


def is_version(word: str) -> bool:
    """Whether the word after an `@` is a version, a range, a commit id or a digest, and so no name."""
    revision = Revision.of(word)
    return revision.is_exact or revision.kind == "range" or bool(re.match(r"v?\d+(\.|$)", word))


def _skills_and_revisions(ending: str) -> list[tuple[str, str]]:
    """Returns what may follow an address. For other tools, `#` names a revision and `@` a skill."""
    if ending.startswith("@"):
        after_at, _, after_hash = ending[1:].partition("#")
    else:
        after_hash, _, after_at = ending[1:].partition("@")
    if is_version(after_at):
        return []
    rev, _, path = after_hash.partition(":")
    return [(after_hash, after_at), (after_at or path, rev)]


def _addresses(typed: str) -> Iterator[tuple[str, str, str]]:
    """Yields each source that an address may mean, the folder in it that the rest names, and the hint for that."""
    rewritten = [(typed, _SWAPPED_HINT)]
    for row in SPELLINGS:
        if match := re.fullmatch(row.pattern, typed):
            rewritten.append((match.expand(row.ours), row.hint))
    for address, hint in rewritten:
        yield address, "", hint
        for repository, folder in _cuts(address):
            yield repository, folder, _FOLDER_HINT


def _cuts(address: str) -> list[tuple[str, str]]:
    """Returns each way to cut an address into a repository's and a folder, the longest repository first."""
    if address.startswith(("catalog+", "archive+")):
        return []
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

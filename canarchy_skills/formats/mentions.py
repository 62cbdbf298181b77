"""Finds the paths in Markdown whose targets may move when a skill is installed."""

import re
from collections.abc import Iterator

from canarchy_skills.model.digest import cached_by_hash
from canarchy_skills.model.package import is_entry

PATH = r"(?<![\w./:$-])[\w.:$-]*+/(?:[\w./:$-]*[\w/])?|(?<=\]\()SKILL\.md(?:\.txt)?(?![^#) ])"
"""A whole path or address, or a link to the entry beside it. A full stop after it belongs to the sentence."""
# Only a path with `../`, `/SKILL.md` or `(SKILL.md` moves. `re` finds a fixed start, such as the slash, fastest.
_MARK_IN_FILE = rb"/(?:(?<=\.\./)|SKILL\.md)"
_MARK_TO_SPACE = r"/(?:(?<=\.\./)|(?i:SKILL\.md))[^ ]*|\(SKILL\.md[^ ]*"


def mentions_in(text: str) -> Iterator[tuple[re.Match[str], bool]]:
    """Yields each relative path or path of an entry near a mark, and whether it is the target of a Markdown link."""
    paths = re.compile(PATH)
    end = 0
    for mark in re.finditer(_MARK_TO_SPACE, text):  # No path has a space, so only the word with a mark is searched.
        for match in paths.finditer(text, text.rfind(" ", end, mark.start()) + 1, mark.end()):
            if ":" not in match[0] and (match[0].startswith(".") or is_entry(match[0])):
                yield match, text.endswith("](", 0, match.start())
        end = mark.end()


@cached_by_hash
def distinct_mentions(data: bytes) -> list[tuple[str, bool]]:
    """Returns the `mentions_in` a file, each once. Pin records keep these, so new rules need a new key there."""
    if not re.search(_MARK_IN_FILE, data) and b"](SKILL.md" not in data:
        return []
    text = data.decode(errors="surrogateescape")
    return sorted({(match[0], is_target) for match, is_target in mentions_in(text)})

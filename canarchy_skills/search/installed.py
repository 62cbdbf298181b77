"""Ranks installed skills, which have no index. A plain listing imports this, and needs neither SQLite nor YAML."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.model.text import as_text

if TYPE_CHECKING:
    from canarchy_skills.search.ranking import Ranking
    from canarchy_skills.search.table import WordTable

_TABLE_LOCK = threading.Lock()  # A server answers on several threads, which share the table's connection.


class SearchedSkill(NamedTuple):
    """What a skill is found by."""

    name: str
    tags: str
    description: str
    instructions: Path | None
    """A file that never changes, as those in the cache do not."""


def rank_installed(query: str, skills: Sequence[SearchedSkill]) -> Ranking:
    """Ranks skills by their positions. Their words are counted again only if they are not those of the last call."""
    from canarchy_skills.search.ranking import rank

    with _TABLE_LOCK:
        ranking = rank(query, [_table(tuple(skills))], explain=False)
        return ranking._replace(matches=list(ranking.matches))


@lru_cache(maxsize=1)
def _table(skills: tuple[SearchedSkill, ...]) -> WordTable:
    from canarchy_skills.search.table import Document, table_in_memory

    return table_in_memory(
        Document(skill.name, skill.tags, skill.description, _body(skill.instructions)) for skill in skills
    )


def _body(file: Path | None) -> str:
    from canarchy_skills.formats import frontmatter

    if file:
        with suppress(OSError):
            return frontmatter.body(as_text(file.read_bytes()) or "")
    return ""

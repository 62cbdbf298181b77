"""`suggest`: the skills for what a project is built with, leaving out those that it has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from canarchy_skills.install.agents import AGENTS, folders_read
from canarchy_skills.library.lookup import is_denied_entry
from canarchy_skills.library.results import SearchResult, result_of
from canarchy_skills.library.search import searched_indexes, searched_without_featured
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Fault
from canarchy_skills.model.package import ENTRY, SKILLS
from canarchy_skills.model.paths import base, slug
from canarchy_skills.model.source import owner
from canarchy_skills.model.stack import StackItem
from canarchy_skills.model.text import without_hidden
from canarchy_skills.project.inventory import Inventory
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.stack import dependencies_of
from canarchy_skills.search.suggestions import OfferedSkill, fits
from canarchy_skills.search.terms import Corpus

_MOST_SUGGESTIONS = 10


@dataclass(frozen=True, kw_only=True)
class Suggestion(SearchResult):
    """A search result that a project's files call for."""

    reason: str
    """Names the file and the dependency."""


@dataclass(frozen=True)
class Suggestions:
    """The skills for a project, best first."""

    count: int
    results: Sequence[Suggestion]
    faults: Sequence[Fault] = field(default=(), repr=False)
    """Why some providers could not be searched."""


def suggest(session: ProjectSession) -> Suggestions:
    root = session.state.workspace.root
    dependencies = dependencies_of(root, session.limits, session.warn)
    if not dependencies:
        session.warn(f"Found no dependency file, such as package.json, in {root}.")
        return Suggestions(0, [])
    indexes, faults = searched_indexes(session.library)
    installed = _installed_names(session)
    results = []
    corpus = Corpus([index.db.words() for index in indexes])
    for fit in fits(dependencies, _candidates(session, indexes, corpus), corpus):
        row = fit.skill.row
        position, _ = corpus.locate(fit.skill.id)
        if slug(row.name) not in installed:
            results.append(Suggestion(**vars(result_of(indexes[position], row)), reason=_reason(fit.dependency)))
    results = results[:_MOST_SUGGESTIONS]
    if not results and (searched := searched_without_featured(session.library.settings)):
        session.warn(f"{searched} Run `skills provider add featured` to include well-known publishers.")
    return Suggestions(len(results), results, faults)


def _candidates(session: ProjectSession, indexes: Sequence[SourceIndex], corpus: Corpus) -> list[OfferedSkill]:
    """Returns the skills that a search could give."""
    policy = session.library.policy
    candidates = []
    for position, index in enumerate(indexes):
        publisher = f"{owner(index.scope.source.address) or ''} {index.prefix}"
        for number, row in enumerate(row for row in index.db.rows() if row.is_listed):
            if row.kind.namespace == SKILLS and not is_denied_entry(policy, index.scope, row):
                candidates.append(OfferedSkill(corpus.skill(position, number), row, publisher))
    return candidates


def _installed_names(session: ProjectSession) -> set[str]:
    """Returns the names of the project's skills, renamed and unmanaged ones included, and of the user's global ones."""
    names = [path.name for path in Inventory(session).unmanaged_folders()]
    global_folders = {folder for agent in AGENTS for folder in folders_read(agent, None)}
    names += [entry.parent.name for folder in global_folders for entry in folder.glob(f"*/{ENTRY}")]
    for entry in session.state.lock.values():
        names += [base(entry.subpath), *entry.members]
    return set(map(slug, [*names, *session.state.manifest.skills, *session.state.in_use]))


def _reason(dependency: StackItem) -> str:
    return without_hidden(f"{dependency.name} in {dependency.file}")

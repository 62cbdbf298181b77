"""`update`: moves pins to the latest that skills.toml allows."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from canarchy_skills.model.revision import exact_text
from canarchy_skills.project.commands.names import these_or_all
from canarchy_skills.project.install.changes import Changes, Options
from canarchy_skills.project.pipeline import install
from canarchy_skills.project.resolution import Goal
from canarchy_skills.project.session import ProjectSession


def update(session: ProjectSession, words: Sequence[str], options: Options) -> Changes:
    """Updates the skills that these words mean, or all of them."""
    session.state.require_manifest()
    names = these_or_all(session, words)
    if words:
        _warn_of_fixed_commits(session, names)
    return install(session, Goal(session.state.manifest, update=names), options)


def _warn_of_fixed_commits(session: ProjectSession, names: Collection[str]) -> None:
    """Says why an update cannot move those of these skills whose line in skills.toml names a commit."""
    for name in sorted(session.state.manifest.skills.keys() & names):
        ref = session.workspace.parse(session.state.manifest.skills[name].ref)
        if ref.source and ref.source.kind == "git" and exact_text(ref.rev):
            add = session.workspace.command("add", f"{name}@HEAD")
            session.library.warn(f"{name} stays, as skills.toml names its commit. {add} follows the default branch.")

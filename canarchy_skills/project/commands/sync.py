"""`sync`: installs what skills.toml and the lock ask for."""

from canarchy_skills.project.install.changes import Changes
from canarchy_skills.project.pipeline import install
from canarchy_skills.project.resolution import Goal
from canarchy_skills.project.session import ProjectSession


def sync(session: ProjectSession, *, locked: bool) -> Changes:
    """Unless `locked`, it also locks what skills.toml has gained, the skills of a newly followed source included."""
    state = session.state
    has_only_links = bool(state.links) and not state.lock and state.manifest.file.raw is None
    if not has_only_links:
        state.require_manifest()
    goal = Goal(state.manifest, frozen=locked or has_only_links)  # A link starts no project.
    if state.unlocked_follows and not locked:
        from canarchy_skills.project.commands.follow import refreshed

        goal = refreshed(session, goal, state.unlocked_follows)
    return install(session, goal, about=None)

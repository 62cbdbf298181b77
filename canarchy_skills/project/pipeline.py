"""The steps of a project command, once it has edited the manifest: resolve, plan, check, review, commit.

Each step gives a `SkillFailure` for every skill that it fails for, and the others go on. Only `commit` writes.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TypeVar

from canarchy_skills.model.errors import ConsentRequired, Failures, Fault, PartialFailure
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.source import STARTER
from canarchy_skills.project import lock_check
from canarchy_skills.project.failure_report import faults_of
from canarchy_skills.project.failures import SkillFailure, raise_if_any
from canarchy_skills.project.install.changes import Changes
from canarchy_skills.project.install.commit import commit
from canarchy_skills.project.install.installation import Installation, plan_installation
from canarchy_skills.project.install.proposal import (
    Proposal,
    failed_checks,
    propose,
    to_review,
    warn_of_own_folders,
    warn_of_what_stays,
)
from canarchy_skills.project.install.wanted import InstallTarget
from canarchy_skills.project.pruning import prune
from canarchy_skills.project.resolution import Goal, Resolution
from canarchy_skills.project.resolver import Resolver
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.updates import review
from canarchy_skills.updates.change import Change

T = TypeVar("T")


def install(session: ProjectSession, goal: Goal, about: Collection[str] | None = ()) -> Changes:
    """Takes every step for a goal. Raises `PartialFailure` if any skill failed."""
    pipeline = Pipeline(session, goal)
    return pipeline.finish(pipeline.install(about))


class Pipeline:
    """One command's run. Creating it resolves the goal, and a command that only reads stops there or after `plan`."""

    def __init__(self, session: ProjectSession, goal: Goal) -> None:
        self._session = session
        self._resolver = Resolver(session, goal)
        self._incoming: list[Change] = []
        """The changes that the user is told of, less those that have failed or been refused since."""
        skills, failures = self._resolver.resolve()
        self.resolution = Resolution(session.state, goal, skills, goal.skipped)
        self.skip(failures)
        if goal.frozen:
            lock_check.require_unchanged(session.state, self.resolution.lock)

    def skip(self, failures: Collection[SkillFailure]) -> None:
        """Goes on without these skills and their dependents, or with their pins if an update is what failed."""
        state = self._session.state
        while failures:
            pruned = prune(state, self.resolution, failures)
            self._incoming = [change for change in self._incoming if change.name in pruned.skills]
            skills, failures = self._resolver.fall_back(pruned)
            self.resolution = Resolution(state, pruned.goal, skills, pruned.skipped, pruned.causes)

    def plan(self) -> Installation:
        """Returns the steps that install the skills which can be planned.

        After a skip, only a skill that has fallen back on its pin is laid out and compared again.
        """
        while True:
            target = InstallTarget(self._session, self.resolution)
            if target.failures:
                self.skip(target.failures.items())
                continue
            installation = plan_installation(self._session, target)
            if not installation.failures:
                return installation
            self.skip(installation.failures)

    def install(self, about: Collection[str] | None = ()) -> Changes:
        """Plans, checks, reviews and commits.

        A folder that the user changed is kept, unless its skill changes in the lock, leaves that agent, or is in
        `about`, where None means every skill.
        """
        proposal = self._checked(about)
        self._review(proposal)
        while proposal.resolution is not self.resolution:  # The review has skipped some skills.
            proposal = self._checked(about)
            self._skip_unreviewed(proposal)
        # After a dry run, a skill's name still means the old pin or none, so the hint gives the new pin.
        command = None if self._session.options.dry_run else self._session.workspace.command
        for change in self._incoming:
            review.warn_of_gains(change, self._session.warn, command)
        warn_of_own_folders(self._session, proposal)
        warn_of_what_stays(self._session, proposal, about)
        return commit(self._session, proposal)

    def faults(self) -> list[Fault]:
        """Returns what has failed so far, as it is reported."""
        return faults_of(self._session.state, self.resolution)

    def finish(self, result: T) -> T:
        """Returns the command's result or, if any skill failed, raises `PartialFailure` with it."""
        if faults := self.faults():
            raise PartialFailure(faults, result)
        return result

    def _checked(self, about: Collection[str] | None) -> Proposal:
        """Returns the change for the skills that pass every check."""
        goal = self.resolution.goal
        while True:
            installation = self.plan()
            proposal = propose(self._session, self.resolution, installation, about)
            failures = failed_checks(self._session, proposal)
            if not failures:
                return proposal
            if any(name in goal.leaving or name in goal.linking for name, _ in failures):
                raise_if_any(error for _, error in failures)
            self.skip(failures)

    def _review(self, proposal: Proposal) -> None:
        """Warns of what comes in, asks one question, and skips what the user refuses. A dry run only warns."""
        self._incoming = to_review(self._session, proposal)
        failures = Failures[str]()
        findings = {}
        needs_consent = False
        for change in tracked(self._incoming, "Auditing", self._session.library.progress):
            with failures.catching(change.name):
                review.warn_of_risks(change, self._session.warn)
                findings[change.name] = change.findings if change.action else ()
                needs_consent |= bool(change.autoruns) or self._is_unasked(change)
        self.skip(failures.items())

        options = self._session.options
        # Until a skill is installed, its name means the old pin or none, so the hint gives the new pin.
        is_certain = not options.dry_run and (options.yes or not needs_consent)
        command = self._session.workspace.command if is_certain else None
        for change in self._incoming:
            review.warn_of_severe(change, findings[change.name], self._session.warn, command)
        dependencies = [change for change in self._incoming if self._is_unasked(change)]
        if not options.dry_run and (refusal := review.ask_consent(self._incoming, dependencies, options.agrees)):
            self.skip([(change.name, refusal.error) for change in refusal.changes])

    def _skip_unreviewed(self, proposal: Proposal) -> None:
        """Skips each skill that fell back on its pin after the one question, if that pin needs consent too."""
        reviewed = {change.name for change in self._incoming}
        names = [change.name for change in to_review(self._session, proposal) if change.name not in reviewed]
        error = ConsentRequired("Installing it would activate an autorun.")
        self.skip([(name, error) for name in names])

    def _is_unasked(self, change: Change) -> bool:
        """Whether a change brings a dependency that skills.toml does not name, and that is no starter skill."""
        entry = self.resolution.lock[change.name]
        is_recorded = self._session.state.manifest.dependencies.get(entry.name) == entry.ref
        is_named = entry.name in self.resolution.manifest.skills or is_recorded
        return not change.old and not is_named and entry.source_ref != STARTER

"""Which of a lock's skills a manifest enables, and which agents' folders each goes in."""

from __future__ import annotations

import os
from collections.abc import Container, KeysView
from functools import cached_property
from pathlib import Path
from typing import Final

from canarchy_skills.install.markdown_paths import place_of
from canarchy_skills.project.files.lockfile import Lock, reachable
from canarchy_skills.project.files.manifest import ProjectManifest


class Placement:
    """A manifest and a lock, before a command or after it."""

    def __init__(self, manifest: ProjectManifest, lock: Lock) -> None:
        self.manifest: Final = manifest
        self.lock: Final = lock
        self._switched_off = {name for name, requirement in manifest.skills.items() if not requirement.enabled}

    @cached_property
    def required(self) -> set[str]:
        """The locked skills that the manifest asks for, enabled or not, and their dependencies."""
        return set(reachable(self.lock, self.manifest.skills))

    @cached_property
    def enabled(self) -> KeysView[str]:
        """What belongs in the agents' folders: the enabled requirements, and then their dependencies."""
        return dict.fromkeys(reachable(self.lock, self.manifest.skills, without=self._switched_off)).keys()

    @cached_property
    def agent_folders(self) -> dict[str, list[Path]]:
        """The agents' folders of each locked skill. For a disabled one, those are where it would go.

        A dependency goes wherever an enabled skill that needs it goes.
        """
        manifest = self.manifest
        if not self.lock:  # A new project's default agents may never be used, so a link in their place is no fault.
            return {}
        by_skill = dict.fromkeys(self.lock, manifest.workspace.agent_folders(manifest.project_agents))
        if all(requirement.agents is None for requirement in manifest.skills.values()):
            return by_skill
        if_all_were_enabled = self._folders_reached(without=())
        return by_skill | if_all_were_enabled | self._folders_reached(without=self._switched_off)

    @cached_property
    def neighbours(self) -> dict[Path, dict[str, str]]:
        """The single skills in each agent's folder. The lock is enough, so paths to a skipped skill stay."""
        neighbours: dict[Path, dict[str, str]] = {}
        for name in sorted(self.enabled):
            entry = self.lock[name]
            if not entry.kind.is_container:
                place = place_of(entry.parsed_pin(self.manifest.workspace).source.identity, entry.subpath)
                for folder in self.agent_folders[name]:
                    neighbours.setdefault(folder, {}).setdefault(place, name)
        return neighbours

    def paths(self, name: str) -> list[Path]:
        """Returns every folder that a skill may be installed as. One that is not locked has none."""
        return [folder / it for folder in self.agent_folders.get(name, ()) for it in self.lock[name].folder_names]

    def lacking_a_folder(self) -> set[str]:
        """Returns the enabled skills that are missing from one of their agents' folders."""
        found = {name: [os.path.lexists(path) for path in self.paths(name)] for name in self.enabled}
        return {name for name in found if not self.lock[name].kind.is_installed(found[name])}

    def folders_lost(self, before: Placement) -> dict[str, set[Path]]:
        """Returns the agents' folders that each enabled skill had `before` and has no more, if there are any."""
        lost = {name: {*before.agent_folders.get(name, ())} - {*self.agent_folders[name]} for name in self.enabled}
        return {name: folders for name, folders in lost.items() if folders}

    def _folders_reached(self, without: Container[str]) -> dict[str, list[Path]]:
        """Returns the folders that the requirements bring each skill to, by no path through the skills in `without`."""
        by_agents: dict[tuple[str, ...], list[str]] = {}
        for name in self.manifest.skills:
            by_agents.setdefault(self.manifest.agents_of(name), []).append(name)
        by_skill: dict[str, list[Path]] = {}
        for agents, names in by_agents.items():
            folders = self.manifest.workspace.agent_folders(agents)
            for name in reachable(self.lock, names, without):
                by_skill[name] = list(dict.fromkeys(by_skill.get(name, []) + folders))
        return by_skill

"""What each agent loads from the disk, whoever put it there, and what that costs in its prompt. Nothing is written.

Claude Code and Codex each have a module, whose rules and numbers `scripts/check-status` compares with the real agent.
"""

from canarchy_skills.install.loaders import claude, codex
from canarchy_skills.install.loaders.base import AgentListing, Disk, ListedSkill, Skipped, first_of_each_file
from canarchy_skills.model.package import ENTRY


def listing_of(agent: str, disk: Disk) -> AgentListing:
    """Returns what an agent loads. `agents`, for whichever reads the shared folder, is taken to be Codex."""
    if agent == "claude":
        return claude.listing(disk)
    if agent in ("codex", "agents"):
        return codex.listing(agent, disk)
    return _by_the_specification(agent, disk)


def _by_the_specification(agent: str, disk: Disk) -> AgentListing:
    """Returns the listing of an agent with no known budget, which looks one level deep and needs a description."""
    entries: dict[tuple[str, str, str], ListedSkill] = {}
    skipped = []
    for scope, folder in disk.folders(agent):
        found = disk.search(folder, depth=1)
        skipped += found.skipped
        for file in found.files:
            skill = disk.read(file)
            if not skill.description:
                skipped.append(Skipped.invalid(file, f"its {ENTRY} has no description"))
                continue
            line = f"- {skill.name}: {skill.description}\n"
            entry = ListedSkill(skill.name, scope, file, skill.description, len(line))
            # Installers give each agent a copy, and an agent that reads another's folder too keeps one of them.
            entries.setdefault((scope, skill.name, skill.description), entry)
    return AgentListing(agent, first_of_each_file(entries.values()), skipped)

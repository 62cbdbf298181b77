"""The agents that skills are installed for, and the folders that they read. A new agent is a row in `AGENTS`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import absolute
from canarchy_skills.model.errors import Code, Problem, did_you_mean
from canarchy_skills.model.paths import follow, is_safe


class Agent(NamedTuple):
    project_folder: str | None
    """Where it looks in a project, from the root. None if it reads only global skills."""
    global_folder: Callable[[], Path]
    """Returns where it looks for the user's global skills, which may depend on the environment."""
    has_profiles: bool = False
    """Whether it does, so that one user may have several such folders."""


def _pygpt_folder() -> Path:
    if chosen := os.environ.get("PYGPT_WORKDIR"):
        return absolute(chosen) / "agents" / "skills"
    workdir = absolute("~/.config/pygpt-net")
    pointer = workdir / "path.cfg"  # PyGPT leaves this behind when the user moves its working folder.
    if pointer.is_file():
        moved_to = pointer.read_text("utf-8-sig", "surrogateescape").strip()
        if moved_to:
            workdir = absolute(moved_to.replace("%HOME%", str(absolute("~"))))
    return workdir / "agents" / "skills"


def _in_home(folder: str) -> Callable[[], Path]:
    return lambda: absolute(f"~/{folder}")


def _own(folder: str) -> Agent:
    """Returns an agent that reads a folder of this name in a project and in the home."""
    return Agent(folder, _in_home(folder))


def _movable(folder: str, variable: str, replaces: str = "") -> Agent:
    """Like `_own`, but an environment variable moves the global folder's parent, or the folder that it `replaces`."""
    in_home = Path("~", folder)
    default = replaces or in_home.parent
    below = in_home.relative_to(default)
    return Agent(folder, lambda: absolute(os.environ.get(variable) or default) / below, has_profiles=True)


SHARED = ".agents/skills"

AGENTS = {
    "agents": _own(SHARED),
    "codex": _own(SHARED),
    "cursor": _own(SHARED),
    "gemini": _movable(SHARED, "GEMINI_CLI_HOME", replaces="~"),
    "copilot": _movable(SHARED, "COPILOT_HOME"),
    "opencode": _own(SHARED),
    "windsurf": _own(SHARED),
    "amp": _own(SHARED),
    "goose": _own(SHARED),
    "cline": _own(SHARED),
    "kimi": _own(SHARED),
    "openclaw": _own(SHARED),
    "pi": _own(SHARED),
    "warp": _own(SHARED),
    "zed": _own(SHARED),
    "claude": _movable(".claude/skills", "CLAUDE_CONFIG_DIR"),
    "antigravity": Agent(SHARED, _in_home(".gemini/config/skills")),
    "augment": _own(".augment/skills"),
    "codebuddy": _movable(".codebuddy/skills", "CODEBUDDY_CONFIG_DIR"),
    "continue": _movable(".continue/skills", "CONTINUE_GLOBAL_DIR"),
    "cortex": Agent(".cortex/skills", _in_home(".snowflake/cortex/skills")),
    "factory": _movable(".factory/skills", "FACTORY_HOME_OVERRIDE", replaces="~"),
    "hermes": _movable(".hermes/skills", "HERMES_HOME"),
    "iflow": _own(".iflow/skills"),
    "junie": _movable(".junie/skills", "JUNIE_HOME"),
    "kilocode": _own(".kilocode/skills"),
    "kiro": _movable(".kiro/skills", "KIRO_HOME"),
    "openhands": _own(".openhands/skills"),
    "qoder": _movable(".qoder/skills", "QODER_CONFIG_DIR"),
    "qwen": _movable(".qwen/skills", "QWEN_HOME"),
    "roo": _own(".roo/skills"),
    "trae": _own(".trae/skills"),
    "vibe": _movable(".vibe/skills", "VIBE_HOME"),
    "pygpt": Agent(None, _pygpt_folder, has_profiles=True),
}

_CLAUDE = AGENTS["claude"]
CODEX_OWN = _movable(".codex/skills", "CODEX_HOME")
_GEMINI = _movable(".gemini/skills", "GEMINI_CLI_HOME", replaces="~")


def _in_config(folder: str) -> Callable[[], Path]:
    return lambda: absolute(os.environ.get("XDG_CONFIG_HOME") or "~/.config") / folder


# What these agents read besides the folders that we install in. The first is the agent's own.
_ALSO_READ = {
    "codex": [CODEX_OWN],
    "cursor": [_own(".cursor/skills"), _CLAUDE, CODEX_OWN],
    "gemini": [_GEMINI],
    "copilot": [Agent(".github/skills", _in_home(".copilot/skills")), _CLAUDE],
    "opencode": [Agent(".opencode/skills", _in_config("opencode/skills")), _CLAUDE],
    "windsurf": [Agent(".windsurf/skills", _in_home(".codeium/windsurf/skills"))],
    "amp": [Agent(None, _in_config("agents/skills"))],
    "goose": [Agent(".goose/skills", _in_config("goose/skills"))],
}

# What `npx skills` calls them, and so publishers too.
_SPELLINGS = {
    "claude-code": "claude",
    "droid": "factory",
    "gemini-cli": "gemini",
    "github-copilot": "copilot",
    "hermes-agent": "hermes",
    "iflow-cli": "iflow",
    "kilo": "kilocode",
    "kimi-cli": "kimi",
    "kimi-code-cli": "kimi",
    "kiro-cli": "kiro",
    "mistral-vibe": "vibe",
    "qwen-code": "qwen",
    "universal": "agents",
}


def usual_name(agent: str) -> str:
    """Returns an agent's name in `AGENTS`, or a relative folder as `./PATH`. Anything else is returned as it is."""
    if not is_folder(agent):
        return _SPELLINGS.get(agent.lower(), agent.lower())
    if _is_full_path(agent):
        return agent
    path = follow("", agent.replace("\\", "/"))
    return f"./{path}" if path else agent


def is_folder(agent: str) -> bool:
    """Whether a folder is named in place of an agent."""
    return agent.startswith(".") or "/" in agent or "\\" in agent


def _is_full_path(folder: str) -> bool:
    return folder.startswith("~") or os.path.isabs(folder)


def default_agents(root: Path, is_global: bool) -> tuple[str, ...]:
    """Returns the agents of a project that names none: the shared folder, and Claude Code if it is in use."""
    return ("agents", "claude") if _is_in_use(AGENTS["claude"], root, is_global) else ("agents",)


def every_agent(root: Path, is_global: bool) -> list[str]:
    """Returns what `*` means: the shared folder, Claude Code, and each other agent in use that has its own folder."""
    names = ["agents", "claude"]
    for name, agent in AGENTS.items():
        is_shared = agent.global_folder() == absolute(f"~/{SHARED}") if is_global else agent.project_folder == SHARED
        if name in names or is_shared or agent_problem(name, is_global):
            continue
        if _is_in_use(agent, root, is_global):
            names.append(name)
    return names


def _is_in_use(agent: Agent, root: Path, is_global: bool) -> bool:
    if agent.global_folder().parent.is_dir():
        return True
    return not is_global and agent.project_folder is not None and (root / agent.project_folder).parent.is_dir()


def folders_read(name: str, root: Path | None) -> list[Path]:
    """Returns every folder that an agent reads in the project at `root` or, with None, for global skills."""
    if is_folder(name):
        if _is_full_path(name):
            return [] if root else [absolute(name)]
        return [root / name] if root else []
    places = [AGENTS[name], *_ALSO_READ.get(name, ())]
    if root is None:
        return [place.global_folder() for place in places]
    return [root / place.project_folder for place in places if place.project_folder]


def agents_in_use(root: Path | None) -> list[str]:
    """Returns the agents that have a folder of their own in the home, or skills of their own in this project."""
    names = []
    for name, agent in AGENTS.items():
        own = _ALSO_READ.get(name, [agent])[0]
        in_home = own.global_folder()
        is_in_home = in_home != absolute(f"~/{SHARED}") and in_home.parent.is_dir()
        folder = own.project_folder
        is_in_project = root and folder and folder != SHARED and (root / folder).is_dir()
        if is_in_home or is_in_project:
            names.append(name)
    return names


def build_folders(name: str) -> list[str]:
    """Returns where a source may keep its build of a skill for this agent, the likeliest first."""
    if name not in AGENTS:
        return [name.removeprefix("./")]
    own = ".github/skills" if name == "copilot" else f".{name}/skills"
    return [own, AGENTS[name].project_folder or SHARED]


def agent_problem(name: str, is_global: bool) -> Problem | None:
    """Returns why skills cannot be installed for this agent, given by its `usual_name`, or None if they can."""
    if is_folder(name):
        return _folder_problem(name, is_global)
    if name not in AGENTS:
        example = "~/.tool/skills" if is_global else "./tools/skills"
        nearest = did_you_mean(name.partition("-")[0], AGENTS)
        hint = nearest or f"Give its folder, such as {example}, or one of {', '.join(AGENTS)}."
        return Problem(Code.CONFIG_INVALID, f"{name} is not a known agent", hint)
    if AGENTS[name].project_folder is None and not is_global:
        return Problem(Code.CONFIG_INVALID, f"{name} reads only global skills", "Pass --global.")
    return None


def _folder_problem(name: str, is_global: bool) -> Problem | None:
    if is_global and not _is_full_path(name):
        hint = "Give its whole path, such as ~/.tool/skills."
        return Problem(Code.CONFIG_INVALID, f"{name} is a relative path, which global skills cannot have", hint)
    if not is_global and not (name.startswith("./") and is_safe(name.removeprefix("./"))):
        hint = "In a project, name a folder below its root and outside .git, such as ./tools/skills."
        return Problem(Code.UNSAFE, f"{name} is not a folder among the project's own files", hint)
    return None

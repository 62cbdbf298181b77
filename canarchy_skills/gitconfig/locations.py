"""Where Git keeps its config files, and what a path in one of them means."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from canarchy_skills.disk.files import expand_home
from canarchy_skills.gitconfig.settings import is_false

# Homebrew's and Apple's Git name the keychain's helper in these. A later one overrides an earlier one.
_MACOS_CONFIGS = (
    "/Applications/Xcode.app/Contents/Developer/usr/share/git-core/gitconfig",
    "/Library/Developer/CommandLineTools/usr/share/git-core/gitconfig",
    "/usr/local/etc/gitconfig",
    "/opt/homebrew/etc/gitconfig",
)


def system_files() -> list[Path]:
    """The configs of the whole machine, in the order that they are read. Any of them may be missing."""
    if not is_false(os.environ.get("GIT_CONFIG_NOSYSTEM", "false")):
        return []
    if "GIT_CONFIG_SYSTEM" in os.environ:
        return [Path(os.environ["GIT_CONFIG_SYSTEM"])]
    if sys.platform == "win32":
        from dulwich.config import get_win_system_paths  # It is slow to import.

        return [Path(path) for path in get_win_system_paths()]
    if sys.platform == "darwin":
        return [Path(path) for path in (*_MACOS_CONFIGS, "/etc/gitconfig")]
    return [Path("/etc/gitconfig")]


def user_files() -> list[Path]:
    """The same, for the user's own configs."""
    if "GIT_CONFIG_GLOBAL" in os.environ:
        return [Path(os.environ["GIT_CONFIG_GLOBAL"])]
    return [user_folder() / "config", home_folder() / ".gitconfig"]


def user_folder() -> Path:
    """The folder of the user's `config` and `ignore` files."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or home_folder() / ".config", "git")


def expand_path(value: str) -> str:
    """A path from a config, with its `~` or `~user` spelled out."""
    value = value.removeprefix(":(optional)")
    if value.startswith("~/"):
        return home_folder().as_posix() + value[1:]
    return expand_home(value)


def home_folder() -> Path:
    """The home folder. Git looks at HOME on Windows too, where Python does not."""
    return Path(os.environ.get("HOME") or expand_home("~"))

"""Reads Git's config as Git does in one work tree, following `include` and `includeIf`.

A repository's config may be hostile. Reading it runs nothing, opens only regular files, and is bounded. What it
says is not to be trusted either: take a command, a proxy or a credential only from `read_users_config`.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.gitconfig.globs import compile_glob
from canarchy_skills.gitconfig.settings import Config, Setting, expand_path, home_folder, is_false
from canarchy_skills.gitconfig.syntax import key_of, parse_config, settings_in_variables
from canarchy_skills.gitconfig.work_tree import (
    WorkTree,
    find_work_tree,
    refuse_network_path,
    work_tree_at,
)
from canarchy_skills.model.errors import Code, SkillError

_MAX_DEPTH = 10  # Git's own limit.
# These two count over all the files, since a few that include each other many times stay within the depth.
_MAX_INCLUDES = 1000
_MAX_BYTES = 4 * 2**20
_INCLUDE = r"include\.path|includeif\.(.*)\.path"
# Homebrew's and Apple's Git name the keychain's helper in these. A later one overrides an earlier one.
_MACOS_CONFIGS = (
    "/Applications/Xcode.app/Contents/Developer/usr/share/git-core/gitconfig",
    "/Library/Developer/CommandLineTools/usr/share/git-core/gitconfig",
    "/usr/local/etc/gitconfig",
    "/opt/homebrew/etc/gitconfig",
)


def read_config(work_tree: WorkTree | None) -> Config:
    """The system's, the user's, the repository's and the environment's settings."""
    git_dirs = _git_dir_paths(work_tree) if work_tree else []
    branch = work_tree.branch() if work_tree else None
    settings = _ConfigReader(git_dirs, branch, []).read(work_tree)
    if any(setting.key.startswith("includeif.hasconfig:") for setting in settings):
        # That condition also sees the remotes that come after it, so it takes a second pass.
        urls = [setting.value or "" for setting in settings if re.fullmatch(r"remote\..+\.url", setting.key)]
        settings = _ConfigReader(git_dirs, branch, urls).read(work_tree)
    return Config(settings)


def read_users_config(folder: Path, remote_urls: Sequence[str]) -> Config:
    """The system's, the user's and the environment's settings, for a fetch of `remote_urls` from within `folder`.

    No repository's config is opened. A `gitdir` condition is met by a clone that would be made in `folder`, and
    by the repository that `folder` is in.
    """
    git_dirs: list[Path] = []
    with suppress(SkillError, OSError):  # A fetch works inside a broken repository too, and in a deleted folder.
        real_folder = Path(os.path.realpath(folder))
        git_dirs += [path / "clone/.git" for path in _spellings(real_folder)]
        work_tree = find_work_tree(real_folder)
        if work_tree:
            git_dirs += _git_dir_paths(work_tree)
    return Config(_ConfigReader(git_dirs, None, remote_urls).read(None))


def default_remote_url(repository: Path) -> str | None:
    """The address of the remote that a clone's branch follows, or else of its `origin`. The clone may be bare."""
    work_tree = work_tree_at(repository) or WorkTree(repository, repository, repository)
    config = read_config(work_tree)
    remote = config.text(f"branch.{work_tree.branch()}.remote") or "origin"
    url = config.text(f"remote.{remote}.url")
    refuse_network_path(url or "", work_tree.common_dir / "config")
    return url


class _ConfigReader:
    """One pass over the files, which counts what it has read. It is given what `includeIf` asks about."""

    def __init__(self, git_dirs: Sequence[Path], branch: str | None, remote_urls: Sequence[str]) -> None:
        self._git_dirs = git_dirs
        self._branch = branch
        self._remote_urls = {os.fsencode(url) for url in remote_urls}
        self._includes_left = _MAX_INCLUDES
        self._bytes_left = _MAX_BYTES

    def read(self, work_tree: WorkTree | None) -> list[Setting]:
        written: list[Setting] = []
        for file in (*_system_files(), *_user_files()):
            with suppress(PermissionError):  # Git does without, as under `sudo` with another user's HOME.
                written += self._parse(file, from_repository=False)
        if work_tree:
            shared = self._parse(work_tree.common_dir / "config", from_repository=True)
            written += shared
            if Config(shared).flag("extensions.worktreeconfig"):
                written += self._parse(work_tree.git_dir / "config.worktree", from_repository=True)
        written += settings_in_variables()
        return list(self._with_includes(written, depth=0))

    def _parse(self, file: Path, from_repository: bool) -> list[Setting]:
        data = read_regular_file(file, self._bytes_left + 1)
        self._count(len(data), file)
        settings = []
        for section, subsection, name, value in parse_config(data, file):
            key = key_of(section, subsection, name)
            self._count(len(key), file)  # Each key repeats the name of its section, which may be long.
            if from_repository and value and (key == "core.excludesfile" or re.fullmatch(_INCLUDE, key)):
                refuse_network_path(expand_path(value), file)
            settings.append(Setting(key, value, file, from_repository))
        return settings

    def _count(self, size: int, file: Path) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _too_large_error(file)

    def _with_includes(self, settings: Sequence[Setting], depth: int) -> Iterator[Setting]:
        """Yields each setting, followed by those of the file that it includes."""
        for setting in settings:
            yield setting
            include = re.fullmatch(_INCLUDE, setting.key)
            if not include or not setting.value:
                continue
            self._includes_left -= 1
            if depth > _MAX_DEPTH or self._includes_left < 0:
                raise _too_large_error(setting.file)
            folder = setting.file.parent if setting.file else Path()
            condition = include[1]
            if condition is None or self._is_met(condition, setting.file):
                included = self._parse(folder / expand_path(setting.value), setting.from_repository)
                yield from self._with_includes(included, depth + 1)

    def _is_met(self, condition: str, file: Path | None) -> bool:
        """Whether the condition of an `includeIf` in `file` is true. An unknown one is false, as in Git."""
        kind, _, pattern = condition.partition(":")
        if kind == "hasconfig" and pattern.startswith("remote.*.url:"):
            glob = compile_glob(os.fsencode(pattern.removeprefix("remote.*.url:")))
            return any(map(glob, self._remote_urls))
        if pattern.endswith("/") or (kind != "onbranch" and not pattern):
            pattern += "**"
        if kind == "onbranch":
            glob = compile_glob(os.fsencode(pattern))
            return self._branch is not None and glob(os.fsencode(self._branch))
        if kind in ("gitdir", "gitdir/i"):
            glob = compile_glob(os.fsencode(_whole_pattern(pattern, file)), ignore_case=kind == "gitdir/i")
            return any(glob(os.fsencode(path.as_posix())) for path in self._git_dirs)
        return False


def _whole_pattern(pattern: str, file: Path | None) -> str:
    """A `gitdir` pattern as one that matches from the start of an absolute path."""
    if pattern.startswith("~/"):
        return _as_pattern(home_folder().resolve()) + pattern[1:]
    if pattern.startswith("./") and file:
        return _as_pattern(file.resolve().parent) + pattern[1:]
    pattern = os.path.expanduser(pattern)
    return pattern if os.path.isabs(pattern) else f"**/{pattern}"


def _as_pattern(folder: Path) -> str:
    """A pattern that matches exactly this folder."""
    return re.sub(r"[*?[\\]", r"\\\g<0>", folder.as_posix().rstrip("/"))


def _git_dir_paths(work_tree: WorkTree) -> list[Path]:
    """The real path of the Git folder, and the one through the link by which the shell entered the work tree."""
    paths = [work_tree.git_dir.resolve()]
    if work_tree.git_dir == work_tree.root / ".git":
        paths += [root / ".git" for root in _spellings(work_tree.root)[1:]]
    return paths


def _spellings(folder: Path) -> list[Path]:
    """A real path and, if the shell is in that folder, the shell's path to it, which may lead through a link."""
    shell_folder = Path(os.environ.get("PWD", folder))
    return [folder, shell_folder] if shell_folder.resolve() == folder else [folder]


def _too_large_error(file: Path | None) -> SkillError:
    message = f"Git's config is too large, or its includes form a cycle, at {file or 'GIT_CONFIG_COUNT'}."
    return SkillError(Code.CONFIG_INVALID, message, "Remove the `include` or `includeIf` that leads there.")


def _system_files() -> list[Path]:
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


def _user_files() -> list[Path]:
    """The user's own configs, in the order that they are read."""
    if "GIT_CONFIG_GLOBAL" in os.environ:
        return [Path(os.environ["GIT_CONFIG_GLOBAL"])]
    return [user_folder() / "config", home_folder() / ".gitconfig"]


def user_folder() -> Path:
    """The folder of the user's `config` and `ignore` files."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or home_folder() / ".config", "git")

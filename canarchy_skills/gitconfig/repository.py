"""Opens a repository on this machine with dulwich, which would wait for ever on any pipe that the repository names."""

from __future__ import annotations

import os
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from dulwich.config import ConfigFile, StackedConfig
from dulwich.errors import NotGitRepository
from dulwich.repo import InvalidWorktreeConfiguration, Repo, UnsupportedExtension, UnsupportedVersion

from canarchy_skills.gitconfig.work_tree import read_regular_file
from canarchy_skills.model.limits import KIB, MIB

_CONFIG_BYTES = 4 * MIB
_ALTERNATES_BYTES = 64 * KIB
_MOST_STORES = 16


class UnreadableRepository(Exception):
    """There is no repository, or it is of a kind that we cannot read, or it has a pipe in place of a file."""


class _GuardedRepo(Repo):
    """Reads only the repository's own config, without its includes. Nothing that we do depends on the rest."""

    def get_config(self) -> ConfigFile:
        data = read_regular_file(Path(self.commondir(), "config"), _CONFIG_BYTES)
        return ConfigFile.from_file(BytesIO(data), expand_includes=False)

    def get_config_stack(self) -> StackedConfig:
        return StackedConfig([self.get_config()])

    def get_named_file(self, path: str | bytes, basedir: str | None = None) -> BinaryIO | None:
        is_regular = os.path.isfile(Path(basedir or self.controldir(), os.fsdecode(path)))
        return super().get_named_file(path, basedir) if is_regular else None


def open_repository(path: str | Path) -> Repo:
    """Opens the bare repository or the work tree whose top is `path`. The caller closes it."""
    try:
        repo = _GuardedRepo(path)
    except (NotGitRepository, UnsupportedExtension, UnsupportedVersion, InvalidWorktreeConfiguration, ValueError):
        raise UnreadableRepository from None
    own, common = Path(repo.controldir()), Path(repo.commondir())
    refuse_special_files([own / "HEAD", own / "index", common / "packed-refs", *common.glob("refs/**/*")])
    object_folders(common)
    return repo


def object_folders(common_dir: Path) -> list[Path]:
    """Returns a repository's object store and those that it borrows from, after checking their packs and lists."""
    folders = [common_dir / "objects"]
    for folder in folders:  # The list grows as each store names its alternates.
        refuse_special_files([*folder.glob("info/*"), *folder.glob("pack/*")])
        lines = read_regular_file(folder / "info/alternates", _ALTERNATES_BYTES).splitlines()
        folders += [folder / os.fsdecode(line) for line in lines if line and not line.startswith(b"#")]
        if len(folders) > _MOST_STORES:
            raise UnreadableRepository
    return folders


def refuse_special_files(paths: Iterable[Path]) -> None:
    """Raises if any of these is a pipe or a device."""
    if any(not path.is_file() and not path.is_dir() and path.exists() for path in paths):
        raise UnreadableRepository

"""Opens a repository on this machine with dulwich, which would block forever on a FIFO in place of a file."""

from __future__ import annotations

import os
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from dulwich.config import ConfigFile, StackedConfig
from dulwich.errors import NotGitRepository
from dulwich.repo import InvalidWorktreeConfiguration, Repo, UnsupportedExtension, UnsupportedVersion

from canarchy_skills.disk.files import named_like, read_regular_file
from canarchy_skills.model.limits import KIB, MIB

_CONFIG_BYTES = 4 * MIB
_ALTERNATES_BYTES = 64 * KIB
_MOST_STORES = 16


class UnreadableRepository(Exception):
    """There is no repository, or it is of a kind that we cannot read, or it has a FIFO in place of a file."""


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
    own = Path(repo.controldir())
    common = Path(repo.commondir())
    _refuse_special_files([own / "HEAD", own / "index", common / "packed-refs", *common.glob("refs/**/*")])
    object_folders(common)
    return repo


def object_folders(common_dir: Path) -> list[Path]:
    """Returns a repository's object store and its alternates, after checking their packs and loose objects."""
    folders = [common_dir / "objects"]
    for folder in folders:  # The list grows as each store names its alternates.
        for subfolder in named_like(folder, "info|pack|[0-9a-f]{2}"):
            if subfolder.is_dir():
                with os.scandir(subfolder) as entries:
                    _refuse_special_files(entries)
        listing = read_regular_file(folder / "info/alternates", _ALTERNATES_BYTES + 1)
        named = [folder / os.fsdecode(line) for line in listing.split(b"\n") if line and not line.startswith(b"#")]
        folders += filter(os.path.isdir, named)  # Git skips the others too.
        if len(folders) > _MOST_STORES or len(listing) > _ALTERNATES_BYTES:
            raise UnreadableRepository
    return folders


def _refuse_special_files(paths: Iterable[Path | os.DirEntry[str]]) -> None:
    """Raises if any of these is a FIFO or a device."""
    if any(not path.is_file() and not path.is_dir() and os.path.exists(path) for path in paths):
        raise UnreadableRepository

"""Reads what a sparse checkout keeps off the disk, from the repository's objects.

dulwich's `Repo` is not used: it reads the repository's config, and would wait for ever on an included pipe.
"""

from __future__ import annotations

import os
from contextlib import closing
from pathlib import Path

from dulwich.object_format import get_object_format
from dulwich.object_store import DiskObjectStore
from dulwich.objects import ObjectID

from canarchy_skills.gitconfig.work_tree import WorkTree, read_regular_file
from canarchy_skills.model.limits import Limits
from canarchy_skills.net.errors import damaged_repository_error
from canarchy_skills.providers.git.local import stored_size
from canarchy_skills.providers.git.objects import Object

_MAX_STORES = 16
_ALTERNATES_BYTES = 65536


def read_object(work_tree: WorkTree, hash_name: str, id: str, limits: Limits) -> Object | None:
    """The object, or None if it is not on this machine, as in a partial clone."""
    root = str(work_tree.root)
    folders = [work_tree.common_dir / "objects"]
    for folder in folders:  # The list grows as each store names its alternates.
        folders += _alternates(folder)
        if len(folders) > _MAX_STORES or _has_special_file(folder, id):
            raise damaged_repository_error(root, "its store of objects is damaged")
    for folder in folders:
        with closing(DiskObjectStore(folder, object_format=get_object_format(hash_name))) as store:
            try:
                size = stored_size(store, id)
                if 0 < size <= limits.file_bytes:
                    type, data = store.get_raw(ObjectID(id.encode()))
                    return Object(type, data)
            except Exception:  # dulwich shows damage as almost any error.
                raise damaged_repository_error(root, f"its object {id} is damaged") from None
        limits.check("file_bytes", size, f"The Git object {id}")
    return None


def _alternates(store: Path) -> list[Path]:
    """The other stores that this one borrows objects from."""
    lines = read_regular_file(store / "info/alternates", _ALTERNATES_BYTES).splitlines()
    return [store / os.fsdecode(line) for line in lines if line and not line.startswith(b"#")]


def _has_special_file(store: Path, id: str) -> bool:
    """Whether looking for the object could open a pipe or a device."""
    opened = [store / id[:2] / id[2:], store / "info/alternates", *store.glob("pack/*")]
    return any(path.exists() and not path.is_file() and not path.is_dir() for path in opened)

"""Reads what a sparse checkout keeps off the disk, from the repository's objects.

Only the object stores are opened, so this works whatever extensions the repository has.
"""

from __future__ import annotations

from contextlib import closing

from dulwich.object_format import get_object_format
from dulwich.object_store import DiskObjectStore
from dulwich.objects import ObjectID

from canarchy_skills.gitconfig.repository import UnreadableRepository, object_folders
from canarchy_skills.gitconfig.work_tree import WorkTree
from canarchy_skills.model.limits import Limits
from canarchy_skills.net.errors import damaged_repository_error
from canarchy_skills.providers.git.local import stored_size
from canarchy_skills.providers.git.objects import Object


def read_object(work_tree: WorkTree, hash_name: str, id: str, limits: Limits) -> Object | None:
    """The object, or None if it is not on this machine, as in a partial clone."""
    root = str(work_tree.root)
    try:
        folders = object_folders(work_tree.common_dir)
    except UnreadableRepository:
        raise damaged_repository_error(root, "its store of objects is damaged") from None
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

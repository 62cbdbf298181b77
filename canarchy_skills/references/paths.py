"""Which paths the word in a reference may mean, as far as its text can tell. A fetch and a lock's check both ask here.

`library/locate.py` then looks for them in a snapshot.
"""

from canarchy_skills.model.paths import base, follow, join, normalized, slug, within
from canarchy_skills.model.revision import BRANCHES, TAGS
from canarchy_skills.model.source import MANIFESTS
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference


def may_be_name(word: str) -> bool:
    """Whether the word after `SOURCE#` is tried as a name, if no one skill has it as its path."""
    return word not in ("", ".") and "/" not in word


def is_path(word: str) -> bool:
    """Whether the word after `PROVIDER:` is a path, and not a name. After `SOURCE#`, any word may be a path."""
    return word.startswith(".") or "/" in word or word.lower().endswith(MANIFESTS)


def under_skills(folder: str, word: str) -> list[str]:
    """Returns the path to try if `word` is no path from `folder`. Other installers count a path from `skills`."""
    return [join(join(folder, "skills"), word)] if "/" in word and not word.startswith(".") else []


def from_folder(folder: str, path: str) -> str:
    """Returns `path` as seen from a provider's folder. It may be written from there, or from the source's root."""
    if not folder:
        return path
    inner = within(normalized(path), folder)
    return f"./{path if inner is None else inner}"


def from_root(ref: Reference, folder: str) -> Reference:
    """Returns a reference to the provider of `folder`, with any path in it written from the source's root."""
    if not folder or not ref.skill or not is_path(ref.skill):
        return ref
    return ref._replace(skill=f"./{follow(folder, from_folder(folder, ref.skill))}")


def possible_paths(ref: Reference) -> list[str]:
    """Returns the paths that `ref` may mean, the likeliest first. To a catalog, every word is a name."""
    word = ref.skill or ""
    is_name = ref.source.kind == "catalog" if ref.source else not is_path(word)
    if is_name:
        return []
    # In a browser's URL the folder follows the branch, whose name may have slashes too.
    parts = (ref.tail or "").removeprefix(BRANCHES).removeprefix(TAGS).split("/")
    folders = ["/".join(parts[start:]) for start in range(1, len(parts) + 1)]
    as_written = [follow(folder, word) or "" for folder in folders]
    return as_written + [path for folder in folders for path in under_skills(folder, word)]


def spells_out(ref: Reference, pin: Pin) -> bool:
    """Whether the text of `ref` alone shows that it means the skill at the pin's path."""
    if paths := possible_paths(ref):
        return paths[0] in (normalized(pin.subpath), normalized(pin.path))
    return slug(ref.skill or "") == slug(base(pin.subpath))

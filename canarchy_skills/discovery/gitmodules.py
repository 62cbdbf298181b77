"""Reads a submodule's source from `.gitmodules`. That file is untrusted, so it may name only a repository."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from canarchy_skills.discovery.tree import Tree
from canarchy_skills.gitconfig.syntax import parse_config
from canarchy_skills.model.address import WEB_SCHEMES, Address, origin_of, redact
from canarchy_skills.model.errors import Code, SkillError, local_source_error
from canarchy_skills.model.paths import follow
from canarchy_skills.model.source import Source, escape
from canarchy_skills.references.reference import format_reference, parse

FILENAME = ".gitmodules"

_HINT = "Fetch the skill from the submodule's own address."
_LOCAL_ADDRESS = r"file://.+|/.+|[A-Za-z]:[/\\].+"


def submodule_source(superproject: Source, tree: Tree, path: str, commit: str, *, is_outermost: bool) -> Source:
    """Returns the repository from which the submodule at `path` gets its `commit`."""
    written = _urls_by_path(tree).get(path)
    if not written:
        message = f"{path} in {tree.address} is a submodule, and {FILENAME} gives no address for it."
        raise SkillError(Code.NOT_FOUND, message, _HINT)
    subject = f"The submodule {path} in {tree.address} comes from {redact(written)}"
    is_relative = written.startswith(("./", "../"))
    base = _cloned_from(superproject) if is_relative and is_outermost else superproject
    if is_relative:
        address = relative_address(base, written)
    elif _is_remote(written):
        address = written
    elif not re.fullmatch(_LOCAL_ADDRESS, written):
        address = None
    elif superproject.path:
        address = written if written.startswith("file://") else escape(written)
    else:
        raise local_source_error(subject, "repository")
    source = _repository_at(address, commit) if address else None
    if not source or (source.path and not superproject.path):
        raise SkillError(Code.UNSAFE, f"{subject}, which is not a repository's address.", _HINT)
    return source._replace(typed_url=_with_shared_credentials(source, base))


def _is_remote(url: str) -> bool:
    return bool(Address.parse(url)) and not re.search("[#?]", url) and not re.fullmatch(_LOCAL_ADDRESS, url)


def _urls_by_path(tree: Tree) -> dict[str, str]:
    file = tree.children("").get(FILENAME)
    if not file or not file.is_file:  # Git refuses a link here too.
        return {}
    data = tree.read(file, FILENAME)
    tree.limits.check("catalog_bytes", len(data), f"{FILENAME} in {tree.address}")
    paths = {}
    urls = {}
    try:
        for section, name, key, value in parse_config(data, Path(FILENAME)):
            if section.lower() == "submodule" and key.lower() == "path":
                paths[name] = value or ""
            elif section.lower() == "submodule" and key.lower() == "url":
                urls[name] = value or ""
    except SkillError as error:
        raise SkillError(Code.MANIFEST_INVALID, f"{tree.address}: {error.message}", _HINT) from None
    return {path.rstrip("/"): urls.get(name, "") for name, path in paths.items()}


def _cloned_from(repository: Source) -> Source:
    """Returns the remote of a clone on disk, from which Git counts relative addresses, or else `repository` itself."""
    if not repository.is_path or not repository.path:
        return repository
    from canarchy_skills.gitconfig.reader import default_remote_url  # A cached pin needs none of it.

    url = default_remote_url(Path(repository.path))
    if not url:
        return repository
    if url.startswith("file://") or _is_remote(url):
        return Source("git", url, typed_url=url)  # Parsing the submodule's address drops any credentials.
    return Source("git", escape(os.path.abspath(os.path.join(repository.path, url))))


def relative_address(superproject: Source, relative: str) -> str | None:
    """Returns where `relative` leads from a repository. Unlike in Git, too many `..` do not lead to another host."""
    if re.search("[#?]", relative):
        return None
    url = f"{superproject.url.rstrip('/')}/"
    remote = Address.parse(url)
    whole_path = remote.path if remote else re.sub(r"^file://[^/]*", "", url)
    folder = whole_path.replace("\\", "/").removeprefix("/")
    root = url[: len(url) - len(folder)]
    path = follow(folder.rstrip("/"), escape(relative) if superproject.is_path else relative)
    return root + path if path else None


def _repository_at(address: str, commit: str) -> Source | None:
    prefix = "git+" if address.startswith(("http://", "https://")) else ""
    try:
        ref = parse(format_reference(prefix + address, ".", commit))
    except SkillError:
        return None
    is_repository = ref.source and ref.source.kind == "git" and not ref.tail
    return ref.source if is_repository else None


def _with_shared_credentials(submodule: Source, superproject: Source) -> str:
    """Returns the submodule's address with its superproject's typed credentials, or "" for another origin."""
    typed = urlsplit(superproject.typed_url)
    url = urlsplit(submodule.url)
    if "@" not in typed.netloc or typed.scheme not in WEB_SCHEMES or submodule.origin != origin_of(typed.geturl()):
        return ""
    return url._replace(netloc=typed.netloc).geturl()

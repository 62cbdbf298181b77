"""Real things for tests to drive: Git repositories, a Git host on loopback, and the installed command."""

from .cli import Home, make_writable
from .files import Executable, Link, canarchy_manifest, digest, skill_md, write_files
from .host import Host, Response
from .repository import Repository

__all__ = [
    "Executable",
    "Home",
    "Host",
    "Link",
    "Repository",
    "Response",
    "canarchy_manifest",
    "digest",
    "make_writable",
    "skill_md",
    "write_files",
]

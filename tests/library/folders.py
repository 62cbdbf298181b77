"""Skills to put in repositories, and what a folder on disk really holds."""

from pathlib import Path

from tests.support import Executable, skill_md


def skills(*names, under="skills"):
    return {f"{under}/{name}/SKILL.md": skill_md(name) for name in names}


def moved(files, folder):
    return {f"{folder}/{path}": content for path, content in files.items()}


def held(folder):
    """The files in a folder, in the form that `digest` takes. There must be no link among them."""
    files = {}
    for path in Path(folder).rglob("*"):
        assert not path.is_symlink(), path
        if path.is_file():
            content = path.read_bytes()
            files[path.relative_to(folder).as_posix()] = Executable(content) if path.stat().st_mode & 0o100 else content
    return files

"""A skill's licence: what it declares, or else the files that hold it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from canarchy_skills.model.digest import File
from canarchy_skills.model.package import Package

_LICENSE_FILE = r"(?i)(licen[sc]e|copying|unlicense)(-[\w.-]+)?(\.(md|txt|rst))?"


def license_files(files: Sequence[File]) -> list[File]:
    """Returns the files at a skill's top with names such as LICENSE.txt, LICENSE-MIT and COPYING."""
    return [file for file in files if re.fullmatch(_LICENSE_FILE, file.path)]


def license_of(skill: Package, files: Sequence[File]) -> str | None:
    """Returns the declared licence, or else which files to read. Their text is not guessed at."""
    return skill.license or pointer_to_license(file.path for file in files)


def pointer_to_license(paths: Iterable[str]) -> str | None:
    """Returns which of a skill's files to read for its licence, if it has any."""
    names = sorted(path for path in paths if re.fullmatch(_LICENSE_FILE, path))
    return f"See {', '.join(names)}" if names else None

"""Reads the user's own Git config for one source. None of it comes from a repository's, which may be hostile."""

from __future__ import annotations

from pathlib import Path

from canarchy_skills.gitconfig.reader import read_users_config
from canarchy_skills.gitconfig.settings import Config
from canarchy_skills.gitconfig.urls import rewrite
from canarchy_skills.model.source import Source


def config_for(source: Source, folder: Path) -> Config:
    """The settings with which `git clone`, run in `folder`, would fetch `source`."""
    return read_users_config(folder, _spellings(source))


def mirror(config: Config, source: Source) -> str | None:
    """Where `url.<base>.insteadOf` sends a repository, if anywhere."""
    for spelling in _spellings(source):
        rewritten = rewrite(config, spelling)
        if rewritten and rewritten != spelling:
            return rewritten
    return None


def _spellings(source: Source) -> list[str]:
    """The ways in which a config may write the address of `source`."""
    spellings = [source.url, f"{source.url}.git"]
    return [source.typed_url, *spellings] if source.typed_url else spellings

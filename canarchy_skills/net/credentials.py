"""The logins that a Git user already has, in the order that they are tried."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from canarchy_skills.gitconfig.settings import Config
from canarchy_skills.gitconfig.urls import credential_settings
from canarchy_skills.model import address as github
from canarchy_skills.net import netrc, tokens
from canarchy_skills.net.credential_programs import HelperQuitError, from_askpass, from_helpers
from canarchy_skills.net.login import Login


def stored_logins(
    config: Config, url: str, challenges: Sequence[str], *, quietly: bool, askpass: bool
) -> Iterator[Login]:
    """Yields the logins for `url`. Each is looked up only when the one before has been refused.

    With `quietly`, helpers are told not to prompt. Without `askpass`, that program is not run.
    """
    origin = tokens.login_origin(url)
    yield from tokens.from_variables(origin)
    yield from netrc.logins_for({urlsplit(address).hostname or "" for address in (url, origin)})
    with suppress(HelperQuitError):
        yield from from_helpers(config, url, challenges, quietly)
        if origin == github.ORIGIN and _may_be_filed_elsewhere(config, url):
            yield from from_helpers(config, _as_git_clones_it(url), challenges, quietly=True)
        yield from tokens.from_gh(origin)
        if askpass:
            yield from from_askpass(config, url)


def _may_be_filed_elsewhere(config: Config, url: str) -> bool:
    """Whether helpers may know a login for GitHub by another host than that of `url`, or by another path."""
    return urlsplit(url).hostname != github.HOST or credential_settings(config, url).flag("credential.usehttppath")


def _as_git_clones_it(url: str) -> str:
    """The address under which a helper may know the repository that a URL on GitHub belongs to."""
    parts = urlsplit(url)
    path = parts.path.removeprefix(github.REPOSITORY_PREFIXES.get(parts.hostname or "", ""))
    repository = "/".join(path.split("/")[:3])
    return f"{github.ORIGIN}{repository.removesuffix('.git')}.git"

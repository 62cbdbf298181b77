"""Decides which source an http(s) address means, and spells that source's address without secrets."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import SplitResult, unquote

from canarchy_skills.model import github
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.plugin_path import MARKETPLACES
from canarchy_skills.model.revision import BRANCHES, TAGS, Revision
from canarchy_skills.model.source import ARCHIVES, MANIFESTS, REPOSITORY, Kind, Source, host_and_port
from canarchy_skills.model.text.secrets import SECRET_PARAMETER
from canarchy_skills.references.pages import Page, download_url, likely_page, release_asset, reserved_page

_DIRECTORY_HOSTS = ("skills.sh", "www.skills.sh")
# The pages of a repository on GitHub that show none of its files.
_GITHUB_SECTIONS = "issues|pulls?|releases|tags|branches|commits?|compare|wiki|actions|discussions|settings|tree|blob"


class Target(NamedTuple):
    """A source, and whatever else its http(s) address says."""

    source: Source
    tail: str | None = None
    """A page's `REV/PATH`. Where the address keeps the two apart, they are `rev` and `skill`."""
    skill: str | None = None
    rev: str | None = None
    folder: str = ""
    """A path that follows the repository's own, with no page's layout around it."""


@lru_cache(maxsize=256)  # A lock has the same few addresses over and over.
def on_web(url: SplitResult, forced: str | None, *, names_a_source: bool) -> Target:
    """Returns what an address means.

    `forced` is the kind that a `git+`, `archive+` or `catalog+` before the scheme asks for. `names_a_source` says
    that a skill's path or a revision follows it, as in a pin. Then only a reserved layout makes it a page.
    """
    if forced == "archive":
        return Target(_source("archive", url))
    if forced == "catalog":
        return Target(_source("catalog", url))
    kind = "git" if forced == "git" else _apparent_kind(url)
    page = reserved_page(url)
    if not page and (not names_a_source or (kind == "git" and url.query)):  # A repository's pin has no query.
        page = likely_page(url)
    if page and (kind == "git" or _needs_repository(page)):
        return _shown_on(url, page)
    if page:
        return Target(_source(kind, download_url(url, page)))
    if kind == "git" and not forced and (target := _without_repository(url)):
        return target
    if kind == "git":
        read_query(url.query)
        repository, folder = _repository_and_folder(url)
        return Target(_repository(url, repository), folder=folder)
    if kind == "catalog" and url.hostname in github.PAGE_HOSTS and not release_asset(url):
        # PyGPT writes its catalog's address with no branch.
        path = re.sub(r"^(/[^/]+/[^/]+)", r"\1/HEAD", url.path)
        return Target(_source(kind, url._replace(netloc=github.RAW, path=path)))
    return Target(_source(kind, url))


def _repository_and_folder(url: SplitResult) -> tuple[str, str]:
    """Cuts the path of an address where its repository ends, on the one host where the address alone tells that."""
    path = url.path.rstrip("/")
    if url.hostname not in github.PAGE_HOSTS:
        return path, ""
    match = re.fullmatch(rf"(/[^/]+/[^/]+)/+(?!(?:{_GITHUB_SECTIONS})(?:/|$))([^/].*)", path)
    if match:
        return match[1], unquote(match[2])
    return path, ""


def _shown_on(url: SplitResult, page: Page) -> Target:
    """Returns the repository of a page, with the revision and the path that it shows."""
    source = _repository(url, page.repository)
    query = read_query(url.query, page.parameters)
    rev = azure_revision(query["version"]) if query.get("version") else query.get("at")
    if page.tail:
        tail = unquote(page.tail)
        # Bitbucket puts a commit in the path of a branch with slashes, and the branch's name in the query.
        if rev and not Revision.of(tail.partition("/")[0]).may_be_commit and not f"{tail}/".startswith(f"{rev}/"):
            raise SkillError(Code.INVALID_ARGUMENTS, f"The address says both {tail} and {rev}.", "Leave out its ?at.")
        return Target(source, tail)
    path = query.get("path", unquote(page.path or "")).strip("/")
    if path and "/" not in path:
        path = f"./{path}"  # It is a folder or a file, and never a skill's name.
    return Target(source, skill=path or None, rev=page.commit or rev or None)


def _without_repository(url: SplitResult) -> Target | None:
    """Returns what an address means that looks like a repository's, on a host that is known to have none."""
    if _is_github_archive(url) or release_asset(url):
        return Target(_source("archive", url))
    if url.query and url.path.endswith("/download"):  # A registry's, as in /api/v1/download?slug=pdf.
        return Target(_source("archive", url))
    if url.hostname not in _DIRECTORY_HOSTS:
        return None
    listed = re.fullmatch(rf"/(?!p/){REPOSITORY}(?:/([^/]+))?/?", url.path)  # Under /p/ are its own packs.
    if listed:
        read_query(url.query)
        return Target(Source("git", f"github:{listed[1]}"), skill=unquote(listed[2] or "") or None)
    return None


def _is_github_archive(url: SplitResult) -> bool:
    """Whether an address is that of one of GitHub's archives that have no suffix."""
    if url.hostname in (github.HOST, github.API):
        prefix = github.REPOSITORY_PREFIXES.get(url.hostname, "")
        return bool(re.match(f"{prefix}/[^/]+/[^/]+/(zipball|tarball)(/|$)", url.path))
    return url.hostname in (github.CODELOAD, github.OBJECTS)


def _apparent_kind(url: SplitResult) -> Kind:
    """Returns the kind of source that an address looks like."""
    path = url.path.rstrip("/").lower()
    if url.hostname in github.PAGE_HOSTS and path.count("/") <= 2:  # A repository may be named like a file.
        return "git"
    if path.endswith(ARCHIVES):
        return "archive"
    if not path or path.endswith((".json", "/.well-known/skills", "/.well-known/agent-skills")):
        return "catalog"
    if re.search(r"/\.well-known/(agent-)?skills/[^/]+$", path):
        return "site"
    return "git"


def _needs_repository(page: Page) -> bool:
    """Whether a page cannot be had as one download. A skill's file, or a marketplace's, stands for its folder."""
    shown = page.tail or page.path
    return page.is_folder or not shown or shown.lower().endswith((".md", *MANIFESTS, *MARKETPLACES))


def _repository(url: SplitResult, path: str) -> Source:
    """Returns the repository at `path` on the host of `url`."""
    if reserved_page(url._replace(path=path)):  # A subgroup named `tree` must not read back as a page.
        path += ".git"
    netloc = url.netloc.replace(github.RAW, github.HOST)
    return _source("git", url._replace(netloc=netloc, path=path, query=""))


def _source(kind: Kind, url: SplitResult) -> Source:
    """Returns the source of this kind at `url`. Its address has no secret, and parses back to the same source."""
    if kind != "archive":
        url = url._replace(path=url.path.rstrip("/"))
    public = _without_secrets(url)
    has_secret = "@" in url.netloc or public.query != url.query
    typed_url = url.geturl() if has_secret else ""
    if kind == "git" and url.scheme == "https" and public.netloc in github.PAGE_HOSTS:
        address = _github_address(public)
    elif _needs_prefix(kind, url):
        address = f"{kind}+{public.geturl()}"
    else:
        address = public.geturl()
    return Source(kind, address, typed_url)


def _without_secrets(url: SplitResult) -> SplitResult:
    host = host_and_port(url).lower()
    parameters = [pair for pair in url.query.split("&") if not (pair and re.match(SECRET_PARAMETER, pair))]
    return url._replace(netloc=host, query="&".join(parameters))


def _github_address(url: SplitResult) -> str:
    match = re.fullmatch(f"/{REPOSITORY}", url.path)
    if not match:
        hint = "Paste the address of a repository, or of a folder or a file in it. Or write OWNER/REPO/PATH."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{url.geturl()} is not a repository.", hint)
    return f"github:{match[1]}"


def _needs_prefix(kind: Kind, url: SplitResult) -> bool:
    """Whether `url` alone would be read as another source than this kind at this address."""
    if _apparent_kind(url) != kind:
        return True
    if kind == "archive" and reserved_page(url):
        return bool(re.search(r"(?i)/(tree|blob)/|\.md/*$", url.path))
    return False


# These say how a page is drawn, or where its visitor came from.
_HARMLESS = (
    r"tab|plain|raw|inline|ref_type|refName|display|lang|locale|ts|w|diff|view|style|whitespace|show-outdated"
    r"|short_path|search|files|blame|fileviewer|_a|anchor|line(End|Style|StartColumn|EndColumn)?"
    r"|(utm|mc|pk|mtm)_\w+|(fb|g|d|ms|tw)clid|_gl?a?|trk|ref_src|referrer|WT\.mc_id"
)
_NAMES_FOR_A_REVISION = ("ref", "rev", "h", "id", "at", "branch", "tag", "commit", "sha")
_AZURE_PREFIXES = {"GB": BRANCHES, "GT": TAGS, "GC": ""}


def read_query(query: str, understood: Collection[str] = ()) -> dict[str, str]:
    """Returns the values of the `understood` parameters. Raises for any other that could choose the content."""
    values: dict[str, str] = {}
    for pair in query.split("&"):
        written_name, _, written_value = pair.partition("=")
        name = unquote(written_name)
        value = unquote(written_value)
        if not pair or re.match(SECRET_PARAMETER, pair):
            continue
        if name in understood:
            if values.setdefault(name, value) != value:
                raise SkillError(Code.INVALID_ARGUMENTS, f"The address gives {name}= twice.", "Leave one of them out.")
        elif not re.fullmatch(_HARMLESS, name):
            raise _unknown_parameter_error(name, value)
        elif "@" in written_value:
            hint = "Leave out the query, from the ? up to the @."
            raise SkillError(Code.INVALID_ARGUMENTS, "A revision cannot follow an address's query.", hint)
    return values


def azure_revision(version: str) -> str:
    """Returns the revision that Azure DevOps writes as `GBBRANCH`, `GTTAG` or `GCCOMMIT`."""
    if not re.fullmatch(r"(?i)G[BT].+|GC[0-9a-f]{4,64}", version):
        hint = "It starts with GB for a branch, GT for a tag or GC for a commit, as in version=GBmain."
        raise SkillError(Code.INVALID_ARGUMENTS, f"version={version} is not a revision.", hint)
    return _AZURE_PREFIXES[version[:2].upper()] + version[2:]


def _unknown_parameter_error(name: str, value: str) -> SkillError:
    # Any other value stays out of the message, as it may be a secret under a name that we do not know.
    if name in _NAMES_FOR_A_REVISION and value:
        hint = f"Leave it out. If it names a revision, end the repository's address with @{value}."
    elif name == "path" and value.strip("/"):
        hint = f"Leave it out, and end the repository's address with #{value.strip('/')}."
    else:
        hint = "Leave it out, and write ADDRESS#FOLDER@REV."
    hint += " For an archive or a catalog, put `archive+` or `catalog+` before the address."
    message = f"The address has ?{name}, which may choose the content, and is not understood here."
    return SkillError(Code.INVALID_ARGUMENTS, message, hint)

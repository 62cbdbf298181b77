"""Decides which source an http(s) address means, and spells that source's address without secrets.

People copy the addresses of a repository's pages from a browser. A *reserved* layout always means a page, so no
source's address has one. A *likely* layout means a page too, except in a pin: an existing pin may have such an address
as its source, and must keep its meaning. So a new layout is likely.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import SplitResult, unquote

from canarchy_skills.model.address import (
    GITHUB,
    GITHUB_API,
    GITHUB_CODELOAD,
    GITHUB_OBJECTS,
    GITHUB_PAGE_HOSTS,
    GITHUB_PREFIXES,
    GITHUB_RAW,
    SECRET_PARAMETER,
)
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import MARKETPLACES
from canarchy_skills.model.revision import BRANCHES, TAGS, Revision
from canarchy_skills.model.source import ARCHIVES, MANIFESTS, REPOSITORY, Source, SourceKind, host_and_port

_DIRECTORY_HOSTS = ("skills.sh", "www.skills.sh")
# The pages of a repository on GitHub that show none of its files.
_GITHUB_SECTIONS = "issues|pulls?|releases|tags|branches|commits?|compare|wiki|actions|discussions|settings|tree|blob"

# These say how a page is drawn, or where its visitor came from.
_HARMLESS = (
    r"tab|plain|raw|inline|ref_type|refName|display|lang|locale|ts|w|diff|view|style|whitespace|show-outdated"
    r"|short_path|search|files|blame|fileviewer|_a|anchor|line(End|Style|StartColumn|EndColumn)?"
    r"|(utm|mc|pk|mtm)_\w+|(fb|g|d|ms|tw)clid|_gl?a?|trk|ref_src|referrer|WT\.mc_id"
)
_NAMES_FOR_A_REVISION = ("ref", "rev", "h", "id", "at", "branch", "tag", "commit", "sha")
_AZURE_PREFIXES = {"GB": BRANCHES, "GT": TAGS, "GC": ""}

_BITBUCKET_HOSTS = ("bitbucket.org", "www.bitbucket.org")

# Each layout matches the whole path of an address. `view` is the word that says how the page shows its content.
_OWNER_AND_NAME = r"(?P<repository>/[^/]+/[^/]+)"
_UNDER_ANY_PATH = r"(?P<repository>(?:/[^/]+){2,}?)"
_COMMIT = r"(?P<tail>[0-9a-f]{7,64})"

_GITLAB = r"(?P<repository>.+?)/-/(?P<view>tree|blob|raw|commit)/(?P<tail>.+)"
_GITHUB = rf"{_OWNER_AND_NAME}/(?P<view>tree|blob|raw|commit|releases/tag)/(?P<tail>.+)"
_GITHUB_ENTERPRISE = rf"{_OWNER_AND_NAME}/(?P<view>tree|blob)/(?P<tail>.+)"
_RAW_GITHUB = rf"{_OWNER_AND_NAME}/(?P<view>)(?P<tail>.+)"

_GITHUB_HISTORY = rf"{_OWNER_AND_NAME}/(?P<view>blame|edit|commits)/(?P<tail>.+)"
_GITHUB_PULL_REQUEST = rf"{_OWNER_AND_NAME}/pull/\d+/(?P<view>commits)/{_COMMIT}"
_GITLAB_HISTORY = r"(?P<repository>.+?)/-/(?P<view>blame|edit|commits)/(?P<tail>.+)"
_GITLAB_TAG = r"(?P<repository>.+?)/-/(?P<view>tags|releases)/(?P<tail>[^/]+)"
_GITEA = rf"{_UNDER_ANY_PATH}/(?P<view>src|raw|media|blame|commits)/(?P<kind>branch|tag|commit)/(?P<tail>.+)"
_ANY_COMMIT = rf"{_UNDER_ANY_PATH}/(?P<view>commit)/{_COMMIT}"
_ANY_RELEASE = rf"{_UNDER_ANY_PATH}/(?P<view>releases)/(?P<kind>tag)/(?P<tail>.+)"
_BITBUCKET = rf"{_OWNER_AND_NAME}/(?P<view>src|raw|annotate|branch)(?:/(?P<tail>.+))?"
_BITBUCKET_COMMITS = rf"{_OWNER_AND_NAME}/(?P<view>commits)/(?:(?P<kind>branch|tag)/)?(?P<tail>.+)"
_HUGGING_FACE = r"(?P<repository>/(?:spaces|datasets)/[^/]+/[^/]+)/(?P<view>tree|blob)/(?P<tail>.+)"

_GITHUB_RELEASE_ASSET = rf"{_OWNER_AND_NAME}/releases/(?:latest/download|download/(?P<tag>.+))/(?P<name>[^/]+)"

_AZURE = r"(?P<repository>.*?/_git/[^/]+)(?:/commit/(?P<commit>[0-9a-f]{7,64}))?"
_BITBUCKET_SERVER = (
    r"(?P<root>.*?)/(?P<owners>projects|users)/(?P<owner>[^/]+)/repos/(?P<name>[^/]+)"
    r"(?:/(?P<view>browse|raw)(?:/(?P<path>.+))?|/commits/(?P<commit>[0-9a-f]{7,64}))?"
)

# The layouts to try, in order.
_RESERVED_BY_HOST = {
    **dict.fromkeys(GITHUB_PAGE_HOSTS, (_GITLAB, _GITHUB)),
    GITHUB_RAW: (_RAW_GITHUB,),
}
_RESERVED_ELSEWHERE = (_GITLAB, _GITHUB_ENTERPRISE)
_LIKELY_BY_HOST = {
    **dict.fromkeys(GITHUB_PAGE_HOSTS, (_GITHUB_HISTORY, _GITHUB_PULL_REQUEST)),
    **dict.fromkeys(_BITBUCKET_HOSTS, (_BITBUCKET, _BITBUCKET_COMMITS)),
    "huggingface.co": (_HUGGING_FACE, _ANY_COMMIT),
}
_LIKELY_ELSEWHERE = (_GITLAB_HISTORY, _GITLAB_TAG, _GITEA, _ANY_COMMIT, _ANY_RELEASE)

# A branch and a tag may share a name, so a page that says which it shows gets the ref's full name.
_REF_PREFIXES = {"branch": BRANCHES, "tag": TAGS}
_VIEWS_OF_BYTES = ("raw", "media")


class _Page(NamedTuple):
    """A page that shows a folder, a file or a revision of a repository. Its paths are still percent-encoded."""

    repository: str
    """The path to clone from its host, such as `/owner/repo`."""
    download: str
    """The path that gives the bytes of the file that it shows."""
    tail: str | None = None
    """`REV/PATH`. A branch may have slashes, so only the host can tell where `REV` ends."""
    path: str | None = None
    """What it shows, on a host that keeps the revision apart."""
    commit: str | None = None
    parameters: tuple[str, ...] = ()
    """The names in its query that say what it shows."""
    is_folder: bool = False


class ReleaseAsset(NamedTuple):
    """A file that is attached to a release on GitHub. Its parts are still percent-encoded."""

    repository: str
    tag: str | None
    """None for the latest release."""
    name: str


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
    page = _reserved_page(url)
    if not page and (not names_a_source or (kind == "git" and url.query)):  # A repository's pin has no query.
        page = _likely_page(url)
    if page and (kind == "git" or _needs_repository(page)):
        return _shown_on(url, page)
    if page and url.hostname in GITHUB_PAGE_HOSTS:
        return Target(_source(kind, url._replace(netloc=GITHUB_RAW, path=f"{page.repository}/{page.tail}")))
    if page:
        return Target(_source(kind, url._replace(path=page.download)))
    if kind == "git" and not forced and (target := _without_repository(url)):
        return target
    if kind == "git":
        read_query(url.query)
        repository, folder = _repository_and_folder(url)
        return Target(_repository(url, repository), folder=folder)
    if kind == "catalog" and url.hostname in GITHUB_PAGE_HOSTS and not release_asset(url):
        # PyGPT writes its catalog's address with no branch.
        path = re.sub(r"^(/[^/]+/[^/]+)", r"\1/HEAD", url.path)
        return Target(_source(kind, url._replace(netloc=GITHUB_RAW, path=path)))
    return Target(_source(kind, url))


def _repository_and_folder(url: SplitResult) -> tuple[str, str]:
    """Cuts the path of an address where its repository ends, on the one host where the address alone tells that."""
    path = url.path.rstrip("/")
    if url.hostname not in GITHUB_PAGE_HOSTS:
        return path, ""
    match = re.fullmatch(rf"(/[^/]+/[^/]+)/+(?!(?:{_GITHUB_SECTIONS})(?:/|$))([^/].*)", path)
    if match:
        return match[1], unquote(match[2])
    return path, ""


def _shown_on(url: SplitResult, page: _Page) -> Target:
    """Returns the repository of a page, with the revision and the path that it shows."""
    source = _repository(url, page.repository)
    query = read_query(url.query, page.parameters)
    rev = _azure_revision(query["version"]) if query.get("version") else query.get("at")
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
    if url.hostname in (GITHUB, GITHUB_API):
        prefix = GITHUB_PREFIXES.get(url.hostname, "")
        return bool(re.match(f"{prefix}/[^/]+/[^/]+/(zipball|tarball)(/|$)", url.path))
    return url.hostname in (GITHUB_CODELOAD, GITHUB_OBJECTS)


def _apparent_kind(url: SplitResult) -> SourceKind:
    """Returns the kind of source that an address looks like."""
    path = url.path.rstrip("/").lower()
    if url.hostname in GITHUB_PAGE_HOSTS and path.count("/") <= 2:  # A repository may be named like a file.
        return "git"
    if path.endswith(ARCHIVES):
        return "archive"
    if not path or path.endswith((".json", "/.well-known/skills", "/.well-known/agent-skills")):
        return "catalog"
    if re.search(r"/\.well-known/(agent-)?skills/[^/]+$", path):
        return "site"
    return "git"


def _needs_repository(page: _Page) -> bool:
    """Whether a page cannot be had as one download. A skill's file, or a marketplace's, stands for its folder."""
    shown = page.tail or page.path
    return page.is_folder or not shown or shown.lower().endswith((".md", *MANIFESTS, *MARKETPLACES))


def _repository(url: SplitResult, path: str) -> Source:
    """Returns the repository at `path` on the host of `url`."""
    if _reserved_page(url._replace(path=path)):  # A subgroup named `tree` must not read back as a page.
        path += ".git"
    netloc = url.netloc.replace(GITHUB_RAW, GITHUB)
    return _source("git", url._replace(netloc=netloc, path=path, query=""))


def _source(kind: SourceKind, url: SplitResult) -> Source:
    """Returns the source of this kind at `url`. Its address has no secret, and parses back to the same source."""
    if kind != "archive":
        url = url._replace(path=url.path.rstrip("/"))
    public = _without_secrets(url)
    has_secret = "@" in url.netloc or public.query != url.query
    typed_url = url.geturl() if has_secret else ""
    if kind == "git" and url.scheme == "https" and public.netloc in GITHUB_PAGE_HOSTS:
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
        hint = "Name a repository, or a folder or a file in it, as in OWNER/REPO/PATH."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{url.geturl()} is not a repository.", hint)
    return f"github:{match[1]}"


def _needs_prefix(kind: SourceKind, url: SplitResult) -> bool:
    """Whether `url` alone would be read as another source than this kind at this address."""
    if _apparent_kind(url) != kind:
        return True
    if kind == "archive" and _reserved_page(url):
        return bool(re.search(r"(?i)/(tree|blob)/|\.md/*$", url.path))
    return False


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


def _azure_revision(version: str) -> str:
    """Returns the revision that Azure DevOps writes as `GBBRANCH`, `GTTAG` or `GCCOMMIT`."""
    if not re.fullmatch(r"(?i)G[BT].+|GC[0-9a-f]{4,64}", version):
        hint = "Start it with GB for a branch, GT for a tag or GC for a commit, as in version=GBmain."
        raise SkillError(Code.INVALID_ARGUMENTS, f"version={version} is not a revision.", hint)
    return _AZURE_PREFIXES[version[:2].upper()] + version[2:]


def _unknown_parameter_error(name: str, value: str) -> SkillError:
    # Any other value stays out of the message, as it may be a secret under a name that we do not know.
    if name in _NAMES_FOR_A_REVISION and value:
        hint = f"If it names a revision, replace the query with @{value}."
    elif name == "path" and value.strip("/"):
        hint = f"Replace the query with #{value.strip('/')}."
    else:
        hint = "Leave out the query."
    message = (
        f"The address has the query ?{name}, which is supported only for a file, "
        "with `archive+` or `catalog+` before its address."
    )
    return SkillError(Code.INVALID_ARGUMENTS, message, hint)


def release_asset(url: SplitResult) -> ReleaseAsset | None:
    """Returns the release's file that an http(s) address downloads, if it is such an address."""
    if url.hostname not in GITHUB_PAGE_HOSTS:
        return None
    match = re.fullmatch(_GITHUB_RELEASE_ASSET, url.path)
    if not match:
        return None
    return ReleaseAsset(match["repository"], match["tag"], match["name"])


def _reserved_page(url: SplitResult) -> _Page | None:
    """Returns the page that an http(s) address is, if it has a reserved layout."""
    return _first_match(url, _RESERVED_BY_HOST.get(url.hostname or "", _RESERVED_ELSEWHERE))


def _likely_page(url: SplitResult) -> _Page | None:
    """Returns the page that an http(s) address is, if it has a likely layout."""
    layouts = _LIKELY_BY_HOST.get(url.hostname or "", _LIKELY_ELSEWHERE)
    return _azure_page(url) or _bitbucket_server_page(url) or _first_match(url, layouts)


def _first_match(url: SplitResult, layouts: tuple[str, ...]) -> _Page | None:
    path = url.path.rstrip("/")
    if path.endswith(".git"):
        return None
    for layout in layouts:
        if match := re.fullmatch(layout, path):
            prefix = _REF_PREFIXES.get(match.groupdict().get("kind", ""), "")
            return _Page(
                repository=match["repository"],
                download=_raw_path(url, match),
                tail=prefix + match["tail"] if match["tail"] else None,
                parameters=("at",) if url.hostname in _BITBUCKET_HOSTS else (),
                is_folder=match["view"] in ("tree", "tags", "releases"),
            )
    return None


def _raw_path(url: SplitResult, match: re.Match[str]) -> str:
    """Returns the path of `url`, with the view that gives a file's bytes."""
    if not match["view"] or match["view"] in _VIEWS_OF_BYTES:
        return url.path
    return f"{url.path[: match.start('view')]}raw{url.path[match.end('view') :]}"


def _azure_page(url: SplitResult) -> _Page | None:
    """`…/_git/REPO?path=/PATH&version=GBBRANCH`, on any host."""
    match = re.fullmatch(_AZURE, url.path.rstrip("/"))
    if not match or not (url.query or match["commit"]):
        return None
    return _Page(match["repository"], url.path, commit=match["commit"], parameters=("path", "version"))


def _bitbucket_server_page(url: SplitResult) -> _Page | None:
    """`…/projects/KEY/repos/REPO/browse/PATH?at=REV`, which is cloned from `…/scm/key/REPO.git`."""
    match = re.fullmatch(_BITBUCKET_SERVER, url.path.rstrip("/"))
    if not match or not (match["view"] or match["commit"] or re.search(r"(^|&)at=", url.query)):
        return None
    owner = match["owner"].lower()
    if match["owners"] == "users":
        owner = f"~{owner}"
    repository = f"{match['root']}/scm/{owner}/{match['name']}.git"
    return _Page(repository, _raw_path(url, match), path=match["path"], commit=match["commit"], parameters=("at",))

"""The addresses of a repository's pages, as people copy them from a browser.

A *reserved* layout always means a page, so no source's address has one. A *likely* layout means a page too, except in
a pin: an existing pin may have such an address as its source, and must keep its meaning. So a new layout is likely.
"""

import re
from typing import NamedTuple
from urllib.parse import SplitResult

from canarchy_skills.model import github
from canarchy_skills.model.revision import BRANCHES, TAGS

BITBUCKET_HOSTS = ("bitbucket.org", "www.bitbucket.org")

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
    **dict.fromkeys(github.PAGE_HOSTS, (_GITLAB, _GITHUB)),
    github.RAW: (_RAW_GITHUB,),
}
_RESERVED_ELSEWHERE = (_GITLAB, _GITHUB_ENTERPRISE)
_LIKELY_BY_HOST = {
    **dict.fromkeys(github.PAGE_HOSTS, (_GITHUB_HISTORY, _GITHUB_PULL_REQUEST)),
    **dict.fromkeys(BITBUCKET_HOSTS, (_BITBUCKET, _BITBUCKET_COMMITS)),
    "huggingface.co": (_HUGGING_FACE, _ANY_COMMIT),
}
_LIKELY_ELSEWHERE = (_GITLAB_HISTORY, _GITLAB_TAG, _GITEA, _ANY_COMMIT, _ANY_RELEASE)

# A branch and a tag may share a name, so a page that says which it shows gets the ref's full name.
_REF_PREFIXES = {"branch": BRANCHES, "tag": TAGS}
_VIEWS_OF_BYTES = ("raw", "media")


class Page(NamedTuple):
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


def release_asset(url: SplitResult) -> ReleaseAsset | None:
    """Returns the release's file that an http(s) address downloads, if it is such an address."""
    if url.hostname not in github.PAGE_HOSTS:
        return None
    match = re.fullmatch(_GITHUB_RELEASE_ASSET, url.path)
    if not match:
        return None
    return ReleaseAsset(match["repository"], match["tag"], match["name"])


def reserved_page(url: SplitResult) -> Page | None:
    """Returns the page that an http(s) address is, if it has a reserved layout."""
    return _first_match(url, _RESERVED_BY_HOST.get(url.hostname or "", _RESERVED_ELSEWHERE))


def likely_page(url: SplitResult) -> Page | None:
    """Returns the page that an http(s) address is, if it has a likely layout."""
    layouts = _LIKELY_BY_HOST.get(url.hostname or "", _LIKELY_ELSEWHERE)
    return _azure_page(url) or _bitbucket_server_page(url) or _first_match(url, layouts)


def download_url(url: SplitResult, page: Page) -> SplitResult:
    """Returns the address that gives the bytes of the file that `page`, which is at `url`, shows."""
    if url.hostname in github.PAGE_HOSTS:
        return url._replace(netloc=github.RAW, path=f"{page.repository}/{page.tail}")
    return url._replace(path=page.download)


def _first_match(url: SplitResult, layouts: tuple[str, ...]) -> Page | None:
    path = url.path.rstrip("/")
    if path.endswith(".git"):
        return None
    for layout in layouts:
        if match := re.fullmatch(layout, path):
            prefix = _REF_PREFIXES.get(match.groupdict().get("kind", ""), "")
            return Page(
                repository=match["repository"],
                download=_raw_path(url, match),
                tail=prefix + match["tail"] if match["tail"] else None,
                parameters=("at",) if url.hostname in BITBUCKET_HOSTS else (),
                is_folder=match["view"] in ("tree", "tags", "releases"),
            )
    return None


def _raw_path(url: SplitResult, match: re.Match[str]) -> str:
    """Returns the path of `url`, with the view that gives a file's bytes."""
    if not match["view"] or match["view"] in _VIEWS_OF_BYTES:
        return url.path
    return f"{url.path[: match.start('view')]}raw{url.path[match.end('view') :]}"


def _azure_page(url: SplitResult) -> Page | None:
    """`…/_git/REPO?path=/PATH&version=GBBRANCH`, on any host."""
    match = re.fullmatch(_AZURE, url.path.rstrip("/"))
    if not match or not (url.query or match["commit"]):
        return None
    return Page(match["repository"], url.path, commit=match["commit"], parameters=("path", "version"))


def _bitbucket_server_page(url: SplitResult) -> Page | None:
    """`…/projects/KEY/repos/REPO/browse/PATH?at=REV`, which is cloned from `…/scm/key/REPO.git`."""
    match = re.fullmatch(_BITBUCKET_SERVER, url.path.rstrip("/"))
    if not match or not (match["view"] or match["commit"] or re.search(r"(^|&)at=", url.query)):
        return None
    owner = match["owner"].lower()
    if match["owners"] == "users":
        owner = f"~{owner}"
    repository = f"{match['root']}/scm/{owner}/{match['name']}.git"
    return Page(repository, _raw_path(url, match), path=match["path"], commit=match["commit"], parameters=("at",))

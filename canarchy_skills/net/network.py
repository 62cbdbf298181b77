"""What all back ends share: the limits, whether they may use the network, and the one HTTP client."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from functools import partial
from typing import IO, TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from canarchy_skills.config import Settings
from canarchy_skills.gitconfig.settings import Config, rewrite
from canarchy_skills.model.address import is_ssh
from canarchy_skills.model.errors import Code, HttpStatusError
from canarchy_skills.model.protocols import Progress
from canarchy_skills.model.source import Source
from canarchy_skills.net.errors import cache_miss_error, fetch_error
from canarchy_skills.net.meter import Meter
from canarchy_skills.net.trust import Trust, TrustedOrigins
from canarchy_skills.references.web import ReleaseAsset, release_asset

if TYPE_CHECKING:
    from canarchy_skills.net.credentials import Credential
    from canarchy_skills.net.http import Client
    from canarchy_skills.net.origin import CheckSize, OriginClient


class Network:
    """One session's access to hosts.

    `while_waiting` is called again and again while an HTTP answer is awaited, until it returns False.
    `check_destination` raises if a mirror, a redirect or a link may not take a source to an address.
    """

    def __init__(
        self,
        settings: Settings,
        origins: TrustedOrigins,
        progress: Progress,
        while_waiting: Callable[[], bool],
        check_destination: Callable[[Source, str], None],
    ) -> None:
        self.check_destination = check_destination
        self.limits = settings.limits
        self.cache_command = settings.cache_command
        self.may_use_ssh = origins.default is not Trust.ANONYMOUS
        """Whether SSH, which offers the user's keys, may stand in for a source's own address."""
        self._settings = settings
        self._origins = origins
        self._progress = progress
        self._while_waiting = while_waiting
        self._client: Client | None = None
        self._git_configs: dict[Source, Config] = {}
        self._shared_credentials: dict[str, Credential] = {}
        self._lock = threading.Lock()

    def start_reading(self, source: Source) -> None:
        """Reports that `source` is about to be read. Offline, it refuses any source but a plain path."""
        if self._settings.offline and not source.is_path:
            raise cache_miss_error(source.address)
        self._progress(f"Reading {source.address}")

    def meter(self, source: Source) -> Meter:
        return Meter(source.address, self.limits, self._progress)

    def git_config(self, source: Source) -> Config:
        """The settings with which `git clone` would fetch `source`. No repository's config is read."""
        from canarchy_skills.gitconfig.reader import read_users_config  # A cached source needs none of it.

        if source not in self._git_configs:
            self._git_configs[source] = read_users_config(self._settings.working_folder, _spellings(source))
        return self._git_configs[source]

    def mirror(self, source: Source) -> str | None:
        """Where `url.<base>.insteadOf` sends a repository, if anywhere. Raises if it may not go there."""
        for spelling in _spellings(source):
            rewritten = rewrite(self.git_config(source), spelling)
            if rewritten and rewritten != spelling:
                if is_ssh(rewritten) and not self.may_use_ssh:
                    return None
                self.check_destination(source, rewritten)
                return rewritten
        return None

    def client_for(self, source: Source, url: str | None = None) -> OriginClient:
        """Returns an HTTP client for `source`, or for its mirror at `url`."""
        # httpx is slow to import, and a local or cached source needs none of it.
        from canarchy_skills.net.access import Access
        from canarchy_skills.net.http import Client
        from canarchy_skills.net.origin import OriginClient

        self.start_reading(source)
        with self._lock:
            if self._client is None:
                self._client = Client(self.limits, self._while_waiting)
        url = url or source.typed_url or source.url
        access = Access(source, url, self.git_config(source), self._origins, self._shared_credentials)
        return OriginClient(self._client, access, self.meter(source), partial(self.check_destination, source))

    def download(self, source: Source, client: OriginClient, url: str, file: IO[bytes], check: CheckSize | None) -> str:
        """Fills `file` from `url` with the client of `source`. Returns the base of the file's relative addresses."""
        asset = release_asset(urlsplit(url))
        if not asset:
            return client.download(url, file, check)
        try:
            client.download(url, file, check)
        except HttpStatusError as error:
            # GitHub gives a private release's files only to a browser's session, or through its API.
            if error.status != 404 or not url.startswith("https://") or not client.access.auth.has_tried_credentials:
                raise
            api = self.client_for(source, client.access.github_api_url(f"/repos{asset.repository}/releases"))
            asset_url = self._asset_in_api(source, api, asset)
            api.download(asset_url, file, check, {"Accept": "application/octet-stream"})
        return url  # The redirects end at a signed address that soon expires, and has no neighbours.

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _asset_in_api(self, source: Source, api: OriginClient, asset: ReleaseAsset) -> str:
        """Returns the address at which GitHub's API, whose releases `api` reads, serves a release's file."""
        release = f"tags/{asset.tag}" if asset.tag else "latest"
        check_listing_size = partial(self.limits.check, "catalog_bytes", subject=f"The release of {source.address}")
        listing = api.read(f"{api.url}/{release}", check_listing_size)
        try:
            ids = {item["name"]: int(item["id"]) for item in json.loads(listing)["assets"]}
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
            raise fetch_error(source.address, "GitHub's list of the release's files is malformed") from None
        name = unquote(asset.name)
        if name not in ids:
            message = f"Cannot read {source.address}: the release has no such file."
            raise HttpStatusError(Code.FETCH_FAILED, message, "Check the file's name.", 404)
        return f"{api.url}/assets/{ids[name]}"


def _spellings(source: Source) -> list[str]:
    """The ways in which a config may write the address of `source`."""
    spellings = [source.url, f"{source.url}.git"]
    return [source.typed_url, *spellings] if source.typed_url else spellings

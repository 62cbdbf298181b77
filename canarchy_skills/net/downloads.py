"""Downloads a source that is one file: an archive or a catalog."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import IO, TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from canarchy_skills.model import address
from canarchy_skills.model.errors import Code, HttpStatusError
from canarchy_skills.model.source import Source
from canarchy_skills.net.errors import fetch_error
from canarchy_skills.net.network import Network
from canarchy_skills.references.web import ReleaseAsset, release_asset

if TYPE_CHECKING:
    from canarchy_skills.net.origin import OriginClient

CheckSize = Callable[[int], None]


def download_file(
    network: Network, source: Source, client: OriginClient, url: str, file: IO[bytes], check_size: CheckSize | None
) -> str:
    """Fills `file` from `url` with the client of `source`. Returns where the file's relative addresses count from."""
    asset = release_asset(urlsplit(url))
    if not asset:
        return client.download(url, file, check_size)
    try:
        client.download(url, file, check_size)
    except HttpStatusError as error:
        # GitHub gives a private release's files only to a browser's session, or through its API.
        if error.status != 404 or not url.startswith("https://") or not client.has_tried_login:
            raise
        _download_through_api(network, source, asset, file, check_size)
    return url  # The redirects end at a signed address that soon expires, and has no neighbours.


def _download_through_api(
    network: Network, source: Source, asset: ReleaseAsset, file: IO[bytes], check_size: CheckSize | None
) -> None:
    login, at, _ = urlsplit(source.typed_url).netloc.rpartition("@")
    client = network.client_for(source, f"https://{login}{at}{address.API}/repos{asset.repository}/releases")
    release = f"tags/{asset.tag}" if asset.tag else "latest"
    listing = BytesIO()
    check_listing_size = partial(network.limits.check, "catalog_bytes", subject=f"The release of {source.address}")
    client.download(f"{client.url}/{release}", listing, check_listing_size)
    try:
        ids = {item["name"]: int(item["id"]) for item in json.load(listing)["assets"]}
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
        raise fetch_error(source.address, "GitHub's list of the release's files is malformed") from None
    name = unquote(asset.name)
    if name not in ids:
        message = f"Cannot read {source.address}: the release has no such file."
        raise HttpStatusError(Code.FETCH_FAILED, message, "Check the file's name.", 404)
    client.download(f"{client.url}/assets/{ids[name]}", file, check_size, {"Accept": "application/octet-stream"})

"""A source becomes a snapshot, and a catalog a list of references. Nothing here knows a format."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from canarchy_skills.model.protocols import Provider, Store
    from canarchy_skills.model.source import Source
    from canarchy_skills.providers.network import Network

# By the kind of source. Each is imported when first used: some take longer than a cached fetch does.
PROVIDERS = {
    "git": "git.provider:GitProvider",
    "folder": "folder:FolderProvider",
    "archive": "archive:ArchiveProvider",
    "site": "site:SiteProvider",
}


def provider_for(source: Source, store: Store, network: Network) -> Provider:
    module, name = PROVIDERS[source.kind].split(":")
    return cast("Provider", getattr(import_module(f"{__name__}.{module}"), name)(source, store, network))

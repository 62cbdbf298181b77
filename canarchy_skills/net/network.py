"""What all back ends share: the limits, whether they may use the network, and the one HTTP client."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from canarchy_skills.model.limits import Limits
from canarchy_skills.model.protocols import Progress
from canarchy_skills.model.source import Source
from canarchy_skills.net.errors import cache_miss_error
from canarchy_skills.net.meter import Meter
from canarchy_skills.net.trust import TrustedOrigins

if TYPE_CHECKING:
    from canarchy_skills.gitconfig.settings import Config
    from canarchy_skills.net.http import Client
    from canarchy_skills.net.origin import OriginClient


class Network:
    """One operation's access to hosts.

    `while_waiting` is called again and again while an HTTP answer is awaited, until it returns False.
    `check_destination` raises if a mirror, a redirect or a link may not take a source to an address.
    """

    def __init__(
        self,
        limits: Limits,
        offline: bool,
        progress: Progress,
        while_waiting: Callable[[], bool],
        check_destination: Callable[[Source, str], None],
        working_folder: Path,
        trusted: TrustedOrigins,
    ) -> None:
        self.check_destination = check_destination
        self.limits = limits
        self.offline = offline
        self.progress = progress
        self._while_waiting = while_waiting
        self._working_folder = working_folder
        self._client: Client | None = None
        self._git_configs: dict[Source, Config] = {}
        self._trusted = trusted
        self._lock = threading.Lock()

    def start_reading(self, source: Source) -> None:
        """Reports that `source` is about to be read. Offline, it refuses any source but a plain path."""
        if self.offline and not source.is_path:
            raise cache_miss_error(source.address)
        self.progress(f"Reading {source.address}")

    def meter(self, source: Source) -> Meter:
        return Meter(source.address, self.limits, self.progress)

    def git_config(self, source: Source) -> Config:
        """The user's own Git settings, as they apply to `source`."""
        from canarchy_skills.net.git_settings import config_for  # A cached source needs none of it.

        if source not in self._git_configs:
            self._git_configs[source] = config_for(source, self._working_folder)
        return self._git_configs[source]

    def client_for(self, source: Source, url: str | None = None) -> OriginClient:
        """Returns an HTTP client for `source`, or for its mirror at `url`."""
        # httpx is slow to import, and a local or cached source needs none of it.
        from canarchy_skills.net.http import Client
        from canarchy_skills.net.origin import OriginClient

        self.start_reading(source)
        with self._lock:
            if self._client is None:
                self._client = Client(self.limits, self._while_waiting)
        url = url or source.typed_url or source.url
        check_address = partial(self.check_destination, source)
        config = self.git_config(source)
        meter = self.meter(source)
        is_git = source.kind == "git"
        return OriginClient(self._client, url, meter, config, check_address, self._trusted, is_git=is_git)

    def close(self) -> None:
        if self._client:
            self._client.close()

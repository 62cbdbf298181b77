"""The one HTTP client: pools of connections, with their proxies, certificates and timeouts."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import httpx

from canarchy_skills.gitconfig.settings import Config
from canarchy_skills.model.limits import Limits
from canarchy_skills.net import pinned_keys, tls
from canarchy_skills.net.login import Login
from canarchy_skills.net.proxies import open_proxy, proxy_address
from canarchy_skills.net.threads import Task

_HEAD_START_SECONDS = 0.01  # Time for a request to leave, before other work competes with it.


class _Route(NamedTuple):
    """What requests must have in common to share a pool of connections."""

    proxy: str
    proxy_certificates: tls.Certificates
    certificates: tls.Certificates | None
    """None for plain HTTP. Reading certificates is slow, so it waits for the first request that needs them."""
    pinned_key: str
    """The key is checked when a connection is opened, so no connection may be shared with another pin."""


class Client:
    """Sends single requests, from any thread. Redirects, logins and retries are left to `OriginClient`."""

    def __init__(self, limits: Limits, while_waiting: Callable[[], bool]) -> None:
        self.limits = limits
        self.shared_logins: dict[str, Login] = {}
        """By `tokens.login_origin`, the login that was typed into a catalog's address. It serves the entries there."""
        self._while_waiting = while_waiting
        self._pools: dict[_Route, httpx.Client] = {}
        self._lock = threading.Lock()

    def send(self, request: httpx.Request, settings: Config, config: Config) -> httpx.Response:
        """Returns the response once its headers are here. The caller reads the body, and closes it.

        `settings` are Git's `http.*` for the request, and `config` is all of the user's Git config.
        """
        certificates = tls.for_host(settings) if request.url.scheme == "https" else None
        pinned_key = settings.text(pinned_keys.KEY) or ""
        route = _Route(proxy_address(settings, request.url), tls.for_proxy(settings), certificates, pinned_key)
        if pinned_key and certificates:
            check = pinned_keys.KeyCheck(pinned_key, request.url.host, is_proxied=bool(route.proxy))
            request.extensions["trace"] = check
        with self._lock:
            if route not in self._pools:
                self._pools[route] = self._open_pool(route, config)
            pool = self._pools[route]
        sending = Task(lambda: pool.send(request, stream=True))
        with suppress(TimeoutError):
            return sending.result(_HEAD_START_SECONDS)
        while sending.is_running and self._while_waiting():
            pass
        # httpx times each read, and a host could send its headers a byte at a time.
        return sending.result(self.limits.connect_seconds + self.limits.silence_seconds)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def _open_pool(self, route: _Route, config: Config) -> httpx.Client:
        proxy = open_proxy(route.proxy, config, route.proxy_certificates) if route.proxy else None
        context = tls.context(route.certificates, config) if route.certificates else tls.empty_context()
        timeout = httpx.Timeout(self.limits.silence_seconds, connect=self.limits.connect_seconds)
        transport = httpx.HTTPTransport(verify=context, proxy=proxy)
        return httpx.Client(transport=transport, timeout=timeout, trust_env=False)

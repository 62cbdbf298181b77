"""The one HTTP client: pools of connections, with their proxies, certificates and timeouts."""

from __future__ import annotations

import os
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import httpx

from canarchy_skills.gitconfig.settings import Config
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.net import tls
from canarchy_skills.net.credentials import stored_credentials
from canarchy_skills.threads import Task

_HEAD_START_SECONDS = 0.01  # Time for a request to leave, before other work competes with it.
# Desktops write `socks://` for a proxy that speaks version 5.
_SCHEMES = {"http": "http", "https": "https", "socks": "socks5", "socks5": "socks5", "socks5h": "socks5h"}
_DEFAULT_PORT = 1080  # It is curl's, for an HTTP proxy too.


class Route(NamedTuple):
    """What requests must have in common to share a pool of connections."""

    proxy: str
    proxy_certificates: tls.Certificates
    may_prompt: bool
    """Whether the user may be asked for the proxy's password."""
    certificates: tls.Certificates | None
    """None for plain HTTP. Reading certificates is slow, so it waits for the first request that needs them."""
    pinned_key: str
    """The key is checked when a connection is opened, so no connection may be shared with another pin."""


class Client:
    """Sends single requests, from any thread. Redirects, credentials and retries are left to `OriginClient`."""

    def __init__(self, limits: Limits, while_waiting: Callable[[], bool]) -> None:
        self.limits = limits
        self._while_waiting = while_waiting
        self._pools: dict[Route, httpx.Client] = {}
        self._paused_until: dict[str, float] = {}  # By host.
        self._lock = threading.Lock()

    def pause(self, host: str, seconds: float) -> None:
        """Makes every thread's next request to a host wait."""
        with self._lock:
            self._paused_until[host] = max(self._paused_until.get(host, 0), time.monotonic() + seconds)

    def send(self, request: httpx.Request, route: Route, config: Config) -> httpx.Response:
        """Returns the response once its headers are here. The caller reads the body, and closes it."""
        if route.pinned_key and route.certificates:
            request.extensions["trace"] = tls.KeyCheck(route.pinned_key, request.url.host, is_proxied=bool(route.proxy))
        with self._lock:
            if route not in self._pools:
                self._pools[route] = self._open_pool(route, config)
            pool = self._pools[route]
        if request.url.host in self._paused_until:
            time.sleep(max(self._paused_until[request.url.host] - time.monotonic(), 0))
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

    def _open_pool(self, route: Route, config: Config) -> httpx.Client:
        proxy = _open_proxy(route, config) if route.proxy else None
        context = tls.context(route.certificates, config) if route.certificates else tls.empty_context()
        timeout = httpx.Timeout(self.limits.silence_seconds, connect=self.limits.connect_seconds)
        transport = httpx.HTTPTransport(verify=context, proxy=proxy)
        return httpx.Client(transport=transport, timeout=timeout, trust_env=False)


def proxy_address(settings: Config, url: httpx.URL) -> str:
    """The proxy that Git would use for `url`, or "" for none. `settings` are its `http.*` for that URL."""
    if _is_exempt(url.host):
        return ""
    configured = settings.text("http.proxy")
    if configured is not None:
        return configured
    for name in (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY"):
        if name in os.environ:
            return os.environ[name]
    return _system_proxy(url)


def _open_proxy(route: Route, config: Config) -> httpx.Proxy:
    """The route's proxy, with its credentials. For a user name alone, the password is looked up."""
    address = route.proxy.strip()
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        scheme = _SCHEMES[parts.scheme]
        port = parts.port or (443 if scheme == "https" else _DEFAULT_PORT)
        url = httpx.URL(scheme=scheme, host=parts.hostname or "", port=port)
    except (KeyError, ValueError, httpx.InvalidURL):
        raise _bad_proxy_error() from None
    if not url.host:
        raise _bad_proxy_error()
    auth = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    if auth and parts.password is None:
        found = stored_credentials(config, parts.geturl(), [], quietly=not route.may_prompt, askpass=route.may_prompt)
        if stored := next(found, None):
            auth = (stored.user, stored.password)
    context = tls.context(route.proxy_certificates, config) if scheme == "https" else None
    return httpx.Proxy(url, auth=auth, ssl_context=context)


def _is_exempt(host: str) -> bool:
    """Whether NO_PROXY lists `host`: by a name that it ends in, by its address, or by a range of addresses."""
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    entries = re.findall(r"[^\s,]+", listed.lower())
    if "*" in entries:
        return True
    try:
        address = ip_address(host)
    except ValueError:
        return any(f".{host.rstrip('.')}".endswith(f".{entry.strip('.')}") for entry in entries)
    for entry in entries:
        with suppress(ValueError):
            if address in ip_network(re.sub(r"[][]", "", entry), strict=False):
                return True
    return False


def _system_proxy(url: httpx.URL) -> str:
    """The proxy in the network settings of Windows or macOS."""
    if sys.platform not in ("darwin", "win32"):
        return ""
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get(url.scheme, "")
    return "" if not proxy or proxy_bypass(url.host) else proxy


def _bad_proxy_error() -> SkillError:
    # The address is not quoted: it may contain a password.
    hint = (
        "Set HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or Git's http.proxy to an http://, https:// or socks5:// address, "
        "such as http://proxy:3128."
    )
    return SkillError(Code.CONFIG_INVALID, "The address of your proxy is not valid.", hint)

"""Chooses the proxy for a request, as Git and its curl do."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit

import httpx

from canarchy_skills.gitconfig.settings import Config
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.net import tls
from canarchy_skills.net.credentials import stored_logins

# Desktops write `socks://` for a proxy that speaks version 5.
_SCHEMES = {"http": "http", "https": "https", "socks": "socks5", "socks5": "socks5", "socks5h": "socks5h"}
_DEFAULT_PORT = 1080  # It is curl's, for an HTTP proxy too.


def proxy_address(settings: Config, url: httpx.URL) -> str:
    """The proxy for `url` as the user wrote it, or "" for none. `settings` are Git's `http.*` for that URL."""
    if _is_exempt(url.host):
        return ""
    configured = settings.text("http.proxy")
    if configured is not None:
        return configured
    for name in (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY"):
        if name in os.environ:
            return os.environ[name]
    return _system_proxy(url)


def open_proxy(address: str, config: Config, certificates: tls.Certificates) -> httpx.Proxy:
    """The proxy at `address`, with its login. For a user name alone, the password is looked up as a host's is."""
    try:
        parts = urlsplit(address.strip() if "://" in address else f"http://{address.strip()}")
        scheme = _SCHEMES[parts.scheme]
        port = parts.port or (443 if scheme == "https" else _DEFAULT_PORT)
        url = httpx.URL(scheme=scheme, host=parts.hostname or "", port=port)
    except (KeyError, ValueError, httpx.InvalidURL):
        raise _bad_proxy_error() from None
    if not url.host:
        raise _bad_proxy_error()
    login = None
    if parts.username:
        login = (unquote(parts.username), unquote(parts.password or ""))
    if login and parts.password is None:
        stored = next(stored_logins(config, parts.geturl(), [], quietly=False, askpass=True), None)
        if stored:
            login = (stored.user, stored.password)
    context = tls.context(certificates, config) if scheme == "https" else None
    return httpx.Proxy(url, auth=login, ssl_context=context)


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
    # The address is not quoted: it may hold a password.
    hint = (
        "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and Git's http.proxy take an http://, https:// or socks5:// address, "
        "such as http://proxy:3128."
    )
    return SkillError(Code.CONFIG_INVALID, "The address of your proxy is not valid.", hint)

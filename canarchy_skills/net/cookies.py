"""Reads the cookies in Git's `http.cookieFile`, which is how Gerrit and googlesource.com take a login.

`http.cookiejar` refuses a file with no Netscape header, which a `.gitcookies` lacks.
"""

from __future__ import annotations

import time
from pathlib import Path

import httpx

from canarchy_skills.gitconfig.locations import expand_path
from canarchy_skills.gitconfig.settings import Config


def cookies_for(settings: Config, url: httpx.URL) -> list[str]:
    """Each `name=value` that the file has for `url`. As with Git, a missing file has none."""
    path = settings.text("http.cookiefile")
    if not path:
        return []
    try:
        text = Path(expand_path(path)).read_text("utf-8-sig", "surrogateescape")
    except OSError:
        return []
    cookies = []
    for line in text.splitlines():
        fields = line.removeprefix("#HttpOnly_").split("\t")
        if len(fields) != 7:
            continue
        domain, has_subdomains, folder, is_secure, expiry, name, value = fields
        domain = domain.lower().removeprefix(".")
        fits_host = url.host == domain or (has_subdomains == "TRUE" and url.host.endswith(f".{domain}"))
        fits_path = f"{url.path}/".startswith(f"{folder.rstrip('/')}/")
        fits_scheme = url.scheme == "https" or is_secure != "TRUE"
        has_expired = expiry.isdecimal() and 0 < float(expiry) < time.time()
        if fits_host and fits_path and fits_scheme and not has_expired:
            cookies.append(f"{name}={value.strip()}")
    return cookies

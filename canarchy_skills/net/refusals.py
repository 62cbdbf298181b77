"""Explains a request that has failed: an HTTP answer that is not a success, or no answer at all."""

from __future__ import annotations

import json
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from canarchy_skills.model.address import origin_of
from canarchy_skills.model.errors import Code, HostTimeout, HttpStatusError, SkillError
from canarchy_skills.model.limits import KIB, Limits
from canarchy_skills.model.wording import command_hint
from canarchy_skills.net.access import MAY_BE_PRIVATE, NEEDS_CREDENTIALS
from canarchy_skills.net.credentials import credential_origin, how_to_authenticate
from canarchy_skills.net.errors import fetch_error, silence_error

LFS_MEDIA_TYPE = "application/vnd.git-lfs+json"
PROXY_HINT = "Check the proxy's address and credentials, in HTTPS_PROXY, HTTP_PROXY or Git's http.proxy."


class TransientError(Exception):
    """A failure that another try may get past. `retry_after` is how many seconds the host asks us to wait."""

    def __init__(self, reason: object, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class ThrottledError(TransientError):
    """The host is limiting requests, which it may not do for authenticated ones."""


class WrongGuessError(Exception):
    """The host did not take a request that was sent without first asking what it understands."""


def is_answer_to_guess(response: httpx.Response) -> bool:
    """Whether a host would answer so to a request that it understood: with the data, "log in" or "wait"."""
    status = response.status_code
    return status in (200, 429, *NEEDS_CREDENTIALS) or (status >= 500 and "retry-after" in response.headers)


def status_error(response: httpx.Response, address: str, source_url: str, explanation: str, proxy: str) -> Exception:
    """The error for a response to a request for `address`, whose credentials are for the URL `source_url`.

    `proxy` is the address of the one that the request went through, or "".
    """
    status = response.status_code
    # Plain http is not tunnelled, so a proxy can answer in the host's place. Some refuse credentials with 401.
    may_be_from_proxy = bool(proxy) and response.url.scheme == "http" and not proxy.startswith("socks")
    sender = "the host"
    hint = _status_hint(response, source_url)
    if status == 407:
        sender = "the proxy"
        hint = PROXY_HINT
    elif may_be_from_proxy:
        sender = "the host or the proxy (HTTP_PROXY, or Git's http.proxy)"
    reason = f"{sender} answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
    retry_after = _parse_retry_after(response.headers.get("retry-after", ""))
    says = f" It says: {explanation}" if explanation else ""
    if status == 429 or status >= 500:
        kind = ThrottledError if status == 429 else TransientError
        return kind(f"{reason}.{says}", retry_after)
    message = f"Cannot read {address}: {reason}.{says}"
    code = Code.AUTH_FAILED if status in (*NEEDS_CREDENTIALS, 403, 407) else Code.FETCH_FAILED
    return HttpStatusError(code, message, hint, status)


def with_withheld_credentials(error: SkillError, address: str, url: str) -> SkillError:
    """The error for the repository `address`, which refused a request to `url` that had no unscoped credentials."""
    origin = origin_of(url)
    message = (
        f"{error.message} Your askpass and http.extraHeader credentials were not sent, "
        f"as you never named {origin} and they are not scoped to it (http.{origin}/.extraHeader)."
    )
    return error.amended(message, f"If you trust that host, run {command_hint('search', '--provider', address)} once.")


def connection_error(error: httpx.RequestError, address: str, proxy: str, limits: Limits) -> Exception:
    """The error for a request that got no whole answer. `proxy` is as for `status_error`."""
    if tls_hint := _tls_hint(error, proxy):
        return fetch_error(address, error, tls_hint)
    if isinstance(error, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError):
        return TransientError(f"the connection broke ({error})")
    hint = ""
    failed = ""
    if proxy and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        hint = PROXY_HINT
        failed = "connecting through the proxy failed: "
    if isinstance(error, httpx.ConnectTimeout):
        seconds = limits.connect_seconds
        return fetch_error(address, f"{failed}no connection after {seconds} s", hint, HostTimeout, timeout=seconds)
    if isinstance(error, httpx.TimeoutException):
        return silence_error(address, limits)
    return fetch_error(address, f"{failed}{error}", hint)


def explanation_in(response: httpx.Response, chunks: Iterable[bytes]) -> str:
    """The start of a body in plain text, or a Git LFS server's `message`. That is what Git shows too."""
    media_type = response.headers.get("content-type", "").lower()
    is_from_lfs = media_type.startswith(LFS_MEDIA_TYPE) or response.url.path.endswith("/objects/batch")
    if not is_from_lfs and not media_type.startswith("text/plain"):
        return ""
    body = b""
    with suppress(httpx.HTTPError, SkillError):  # The status says enough.
        for chunk in chunks:
            body += chunk
            if len(body) > 16 * KIB:
                break
    if media_type.startswith("text/plain"):
        return body.decode(errors="replace")
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return ""


def _tls_hint(error: Exception, proxy: str) -> str:
    """What to do about a TLS error, or "" for any other."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        for_host = "For a company's own CA, give its certificate in SSL_CERT_FILE or Git's http.sslCAInfo"
        for_proxy = "http.proxySSLCAInfo"
    elif "_ALERT_" in str(getattr(cause, "reason", "")):  # OpenSSL has a code for each alert that a peer may send.
        for_host = "If the host wants a client certificate, name it in Git's http.sslCert and http.sslKey"
        for_proxy = "http.proxySSLCert and http.proxySSLKey"
    else:
        return ""
    return f"{for_host} (for the proxy, {for_proxy})." if proxy.startswith("https://") else f"{for_host}."


def _status_hint(response: httpx.Response, source_url: str) -> str:
    if response.status_code not in MAY_BE_PRIVATE:
        return "Check the address."
    origin = credential_origin(str(response.url))
    if httpx.URL(origin).netloc != httpx.URL(credential_origin(source_url)).netloc:
        return f"Use the address at {origin}, since credentials do not follow a redirect to it."
    schemes = {challenge.partition(" ")[0].lower() for challenge in response.headers.get_list("www-authenticate")}
    if schemes and schemes <= {"negotiate", "ntlm", "digest"}:
        return "Use the SSH address, since the host's Kerberos, NTLM or Digest login is not supported."
    return f"If the address is right, the source is private: {how_to_authenticate(origin)}."


def _parse_retry_after(header: str) -> float:
    """The seconds to wait, from a header with a number or a date. It is 0 for anything else."""
    try:
        if header.isdigit():
            return float(header)
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return 0

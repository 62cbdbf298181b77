"""One source's HTTP requests. Redirects are followed here, so that a secret goes only to its own origin."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from io import BytesIO
from typing import IO, NamedTuple, TypeVar

import httpx
import socksio

from canarchy_skills.gitconfig.settings import Config, http_settings, is_false
from canarchy_skills.model.address import origin_of
from canarchy_skills.model.errors import HostThrottled, SkillError
from canarchy_skills.model.text import printable
from canarchy_skills.model.wording import one_line
from canarchy_skills.net import refusals
from canarchy_skills.net.access import NEEDS_CREDENTIALS, Access
from canarchy_skills.net.credentials import Credential, cookies_for, credential_origin, how_to_authenticate
from canarchy_skills.net.errors import fetch_error, silence_error
from canarchy_skills.net.http import Client, proxy_address
from canarchy_skills.net.meter import Meter
from canarchy_skills.net.refusals import ThrottledError, TransientError, WrongGuessError
from canarchy_skills.net.tls import PINNED_KEY
from canarchy_skills.net.trust import TrustedOrigins

T = TypeVar("T")
CheckSize = Callable[[int], None]

# Some hosts serve Git's protocol only to an agent whose name starts with `git/`.
_USER_AGENT = "git/2 (canarchy-skills)"
# These contain no secret, so they may follow a redirect to another origin.
_PUBLIC_HEADERS = ("accept", "content-encoding", "content-type", "git-protocol")
_MAX_REDIRECTS = 10
_FIRST_PAUSE_SECONDS = 0.25
_MAX_SHOWN = 600
_SHORTEST_SECRET = 4  # Hiding the `1` of `?raw=1` would only garble the text.


class Response(NamedTuple):
    """A successful response, whose body is still to be read."""

    url: str
    """Where the redirects ended."""
    content_type: str
    chunks: Iterator[bytes]


class _Request(NamedTuple):
    """The arguments of `OriginClient.request`, which stay the same through its retries and redirects."""

    url: str
    body: bytes | None
    headers: Mapping[str, str]
    is_guess: bool


class OriginClient:
    """Makes the requests for one source. Each secret goes to the origin that it is for, and nowhere else.

    `check_address` raises for an address that may not be contacted.
    Unscoped credentials go only to a repository, and only if `trusted` includes its origin. Without `trusted`, no
    stored credential is sent either.
    """

    def __init__(
        self,
        client: Client,
        url: str,
        meter: Meter,
        config: Config,
        check_address: Callable[[str], None],
        trusted: TrustedOrigins | None,
        *,
        is_git: bool,
    ) -> None:
        self._check_address = check_address
        self._client = client
        self._config = config
        self._is_git = is_git
        self._trusted = trusted
        self._limits = client.limits
        self._meter = meter
        self._address = meter.address
        try:
            self._source_url = httpx.URL(url)
        except (httpx.InvalidURL, UnicodeError):
            raise fetch_error(self._address, "the address is malformed") from None
        self.url = str(self._source_url.copy_with(userinfo=b""))
        """The address, without any credentials that were typed into it."""
        self._settings = http_settings(config, url)
        self._access = self._new_access(is_trusted=bool(is_git and trusted and trusted.includes(url, config)))
        self._has_answered = False
        self._earlier_secrets: list[str] = []
        self._access_after_move: dict[str | None, Access] = {}
        self._explanation = ""
        """Why a credential was forbidden. It is kept, since those after it may get a less telling answer."""

    @property
    def has_tried_credentials(self) -> bool:
        """Whether the source's own origin has been sent credentials."""
        return self._access.has_tried_credentials

    def share_credential(self) -> None:
        """Lets later sources at the same origin use this one's credential."""
        if self._access.credential:
            self._client.shared_credentials[credential_origin(self.url)] = self._access.credential

    def sanitized(self, text: str) -> str:
        """A host's message as one short line, without any secret that it was sent."""
        secrets = [value for _, value in self._source_url.params.multi_items()]
        secrets += [cookie.partition("=")[2] for cookie in cookies_for(self._settings, self._source_url)]
        for secret in sorted(secrets + self._sent_secrets(), key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return printable(one_line(text[:_MAX_SHOWN]))

    def request(
        self,
        url: str,
        consume: Callable[[Response], T],
        body: bytes | None = None,
        headers: Mapping[str, str] = {},
        *,
        is_guess: bool = False,
    ) -> T:
        """GETs `url`, or POSTs `body` to it. `consume` is called again if the response breaks off.

        A guess is a request that the host may not understand. It authenticates and waits if the host asks for that.
        Any other answer but a success, a redirect too, raises `WrongGuessError`.
        """
        request = _Request(url, body, headers, is_guess)
        tries = 0
        while True:
            tries += 1
            try:
                return self._attempt_past_throttling(request, consume)
            except TransientError as error:
                if is_guess and not error.retry_after and not isinstance(error, ThrottledError):
                    raise WrongGuessError from None
                if tries >= self._limits.tries or error.retry_after > self._limits.silence_seconds:
                    raise self._final_error(error) from None
                seconds = error.retry_after or _FIRST_PAUSE_SECONDS * 2 ** (tries - 1)
                if isinstance(error, ThrottledError):
                    self._client.pause(httpx.URL(url).host, seconds)
                time.sleep(seconds)

    def read(self, url: str, check: CheckSize, headers: Mapping[str, str] = {}, body: bytes | None = None) -> bytes:
        """Returns a response's body, calling `check` with its size as it grows."""
        file = BytesIO()
        self.download(url, file, check, headers, body)
        return file.getvalue()

    def download(
        self,
        url: str,
        file: IO[bytes],
        check: CheckSize | None,
        headers: Mapping[str, str] = {},
        body: bytes | None = None,
    ) -> str:
        """Fills `file`, calling `check` with its size as it grows. Returns where the redirects ended."""

        def save(response: Response) -> str:
            file.seek(0)
            file.truncate()
            for chunk in response.chunks:
                if check:
                    check(file.tell() + len(chunk))
                file.write(chunk)
            file.seek(0)
            return response.url

        return self.request(url, save, body, headers)

    def _new_access(self, *, is_trusted: bool) -> Access:
        shared = self._client.shared_credentials.get(credential_origin(self.url))
        return self._access_for(self._source_url, is_trusted, shared)

    def _access_for(self, url: httpx.URL, is_trusted: bool, shared: Credential | None = None) -> Access:
        may_log_in = self._trusted is not None
        return Access(
            url, self._config, is_git=self._is_git, is_trusted=is_trusted, may_log_in=may_log_in, shared=shared
        )

    def _sent_secrets(self) -> list[str]:
        accesses = [self._access, *self._access_after_move.values()]
        return self._earlier_secrets + [secret for access in accesses for secret in access.secrets()]

    def _final_error(self, error: TransientError) -> SkillError:
        failure = fetch_error(self._address, error, self._retry_hint(error))
        if isinstance(error, ThrottledError):
            return HostThrottled(failure.message, failure.hint, error.retry_after)
        return failure

    def _retry_hint(self, error: TransientError) -> str:
        hint = f"It asks us to wait {error.retry_after:.0f} s. Try again then." if error.retry_after else ""
        if not isinstance(error, ThrottledError) or not self._access.is_anonymous:
            return hint
        ways = how_to_authenticate(credential_origin(self.url))
        return f"{hint or 'Try again later.'} To be limited less, log in: {ways}."

    def _attempt_past_throttling(self, request: _Request, consume: Callable[[Response], T]) -> T:
        """Makes the request, and once more with credentials if the host limits anonymous ones."""
        try:
            return self._attempt(request, consume)
        except ThrottledError:
            access = self._access_to(httpx.URL(request.url))
            if not access or not access.authenticate():
                raise
        return self._attempt(request, consume)

    def _attempt(self, request: _Request, consume: Callable[[Response], T]) -> T:
        """Makes the request once, and turns httpx's errors into ours."""
        try:
            with closing(self._follow_with_consent(request)) as response:
                if response.status_code != 200:
                    raise self._status_error(request, response)
                self._explanation = ""
                self._has_answered = True
                content_type = response.headers.get("content-type", "")
                return consume(Response(str(response.url), content_type, self._chunks(response)))
        except TimeoutError:
            raise silence_error(self._address, self._limits) from None
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError):
            raise fetch_error(self._address, "an address or a header is malformed") from None
        except (httpx.ProxyError, socksio.SOCKSError) as error:
            raise fetch_error(self._address, f"the proxy failed ({error})", refusals.PROXY_HINT) from None
        except httpx.RequestError as error:
            proxy = self._proxy_for(error.request.url)
            raise refusals.connection_error(error, self._address, proxy, self._limits) from None

    def _status_error(self, request: _Request, response: httpx.Response) -> Exception:
        explanation = self._explanation or self._explanation_in(response)
        error = refusals.status_error(response, self._address, self.url, explanation, self._proxy_for(response.url))
        if isinstance(error, SkillError) and self._may_lack_trust(response):
            return error.amended(advice=refusals.untrusted_hint(self._address, self.url, response.status_code))
        if response.status_code == 401 and self._is_known_public(request):  # One of GitHub's ways to throttle.
            return ThrottledError(f"it is limiting anonymous downloads, and answered 401. {explanation}".strip())
        return error

    def _is_known_public(self, request: _Request) -> bool:
        """Whether the host has shown the repository without credentials before this request."""
        if self._trusted is None:
            return self._has_answered
        follows_handshake = self._is_git and not request.is_guess and request.url.endswith("/git-upload-pack")
        return follows_handshake and not self.has_tried_credentials

    def _may_lack_trust(self, response: httpx.Response) -> bool:
        """Whether the source's own origin refused a request that credentials were withheld from."""
        is_refusal = response.status_code in (*NEEDS_CREDENTIALS, 403, 404)
        return is_refusal and _may_share_secrets(self._source_url, response.url) and self._access.withholds_credentials

    def _follow_with_consent(self, request: _Request) -> httpx.Response:
        """Returns the last response. If an untrusted origin asks for credentials, the user may trust it."""
        response = self._follow(request)
        needs_consent = response.status_code in NEEDS_CREDENTIALS and self._may_lack_trust(response)
        if not needs_consent or not self._trusted or not self._trusted.ask(self.url):
            return response
        _discard(response)
        self._earlier_secrets = self._sent_secrets()
        self._access = self._new_access(is_trusted=True)
        self._access_after_move.clear()
        return self._follow(request)

    def _follow(self, request: _Request) -> httpx.Response:
        """Returns the last response, after following redirects and trying each credential that the host asks for."""
        method = "GET" if request.body is None else "POST"
        first_url = httpx.URL(request.url)
        url = first_url
        redirects = 0
        while True:
            self._check_address(str(url.copy_with(userinfo=b"", query=None)))
            access = self._access_to(url)
            headers = self._headers_for(url, first_url, request.headers)
            outgoing = httpx.Request(method, url.copy_with(userinfo=b""), headers=headers, content=request.body)
            response = self._client.send(outgoing, self._settings_for(url), self._config)
            if request.is_guess and not refusals.is_answer_to_guess(response):
                _discard(response)
                raise WrongGuessError
            if response.has_redirect_location:
                redirects += 1
                url = self._redirect_target(url, response, redirects)
                self._note_move(url)
            elif not access or not access.try_again_after(response):
                return response
            if response.status_code == 403 and not self._explanation:
                self._explanation = self._explanation_in(response)
            _discard(response)

    def _access_to(self, url: httpx.URL) -> Access | None:
        """The secrets for `url`, or None at an origin that gets none."""
        if _origin(url) in self._access_after_move:
            return self._access_after_move[_origin(url)]
        return self._access if _may_share_secrets(self._source_url, url) else None

    def _note_move(self, url: httpx.URL) -> None:
        """Gives a redirect's origin the user's credentials for it, if a repository moved or http became https."""
        if _origin(url) in (_origin(self._source_url), *self._access_after_move):
            return
        is_upgrade = _may_share_secrets(self._source_url, url)
        is_moved_repository = self._is_git and url.path.endswith("/info/refs")
        if not is_upgrade and not is_moved_repository:
            return
        if is_upgrade and not self._access.is_anonymous:
            return
        typed = self._source_url.userinfo if is_upgrade else b""
        new_url = url.copy_with(userinfo=typed, path=url.path.removesuffix("/info/refs"), query=None)
        is_trusted = self._access.is_trusted and is_upgrade
        self._access_after_move[_origin(url)] = self._access_for(new_url, is_trusted)

    def _proxy_for(self, url: httpx.URL) -> str:
        return proxy_address(self._settings_for(url), url)

    def _settings_for(self, url: httpx.URL) -> Config:
        """Git's `http.*` settings for the source. At another origin, those that name it come on top."""
        if _origin(url) == _origin(self._source_url):
            return self._settings
        # A key that is pinned for the source's host says nothing of another host's.
        inherited = self._settings.without(PINNED_KEY)
        own = [setting for setting in self._config.settings if "://" in setting.key or setting.key == PINNED_KEY]
        return Config([*inherited.settings, *http_settings(Config(own), str(url)).settings])

    def _headers_for(self, url: httpx.URL, first_url: httpx.URL, headers: Mapping[str, str]) -> httpx.Headers:
        """The headers that `url` may see. The caller's `headers` were meant for `first_url`."""
        settings = self._settings_for(url)
        agent = os.environ.get("GIT_HTTP_USER_AGENT") or settings.text("http.useragent") or _USER_AGENT
        allowed = _encoded([("User-Agent", agent), ("Accept", "*/*"), ("Accept-Encoding", "identity")])
        cookies = cookies_for(settings, url)
        if cookies:
            allowed.update(_encoded([("Cookie", "; ".join(cookies))]))
        access = self._access_to(url)
        if access:
            allowed.update(_encoded(access.headers()))
        if _may_share_secrets(first_url, url):
            allowed.update(headers)
        else:
            allowed.update({name: value for name, value in headers.items() if name.lower() in _PUBLIC_HEADERS})
        return allowed

    def _redirect_target(self, url: httpx.URL, response: httpx.Response, redirects: int) -> httpx.URL:
        """Where `response` sends us. A loop is refused, and so is a change to any scheme but https."""
        target = url.join(response.headers["location"])
        if redirects > _MAX_REDIRECTS:
            reason = "it redirects in a loop"
        elif self._is_git and is_false(self._settings.text("http.followredirects")):
            reason = "it redirects, and your Git config has http.followRedirects=false"
        elif target.scheme not in ("https", url.scheme):
            reason = f"it redirects from {url.scheme} to {target.scheme}"
        else:
            return target
        response.close()
        raise fetch_error(self._address, reason)

    def _explanation_in(self, response: httpx.Response) -> str:
        return self.sanitized(refusals.explanation_in(response, self._chunks(response)))

    def _chunks(self, response: httpx.Response) -> Iterator[bytes]:
        """Yields the body, counting it against the limits."""
        # httpx inflates each chunk whole, so anything but one gzip could fill memory before we count it.
        if _compressions(response) not in ([], ["gzip"]):
            raise fetch_error(self._address, "it sent an encoding that we did not ask for")
        inflated = 0
        waiting_since = time.monotonic()
        for chunk in response.iter_bytes():
            inflated += len(chunk)
            self._limits.check_inflation(inflated, response.num_bytes_downloaded, self._address)
            self._meter.count(len(chunk), time.monotonic() - waiting_since)
            yield chunk
            waiting_since = time.monotonic()


def _compressions(response: httpx.Response) -> list[str]:
    """The encodings that httpx would undo. Object stores also send mere labels here, such as `aws-chunked`."""
    encodings = [name.lower() for name in response.headers.get_list("content-encoding", split_commas=True)]
    return [name for name in encodings if name in ("gzip", "deflate", "br", "zstd")]


def _discard(response: httpx.Response) -> None:
    if response.headers.get("content-length") == "0" and not response.is_closed:
        response.read()  # That frees the connection for the next request.
    response.close()


def _may_share_secrets(owner: httpx.URL, url: httpx.URL) -> bool:
    """Whether `url` has the origin of `owner`, or is that origin's own upgrade to https."""
    if url.host != owner.host:
        return False
    if url.scheme == owner.scheme:
        return url.port == owner.port
    has_default_ports = owner.port is None and url.port is None
    return owner.scheme == "http" and url.scheme == "https" and has_default_ports


def _origin(url: httpx.URL) -> str | None:
    return origin_of(str(url))


def _encoded(headers: list[tuple[str, str]]) -> httpx.Headers:
    """Headers with the bytes that the user's files have, which need not be ASCII."""
    return httpx.Headers([(os.fsencode(name), os.fsencode(value)) for name, value in headers])

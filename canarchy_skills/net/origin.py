"""One source's HTTP requests. Redirects are followed here, so that `Access` judges each address on the way."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from io import BytesIO
from typing import IO, NamedTuple, TypeVar

import httpx
import socksio

from canarchy_skills.gitconfig.settings import is_false
from canarchy_skills.model.errors import HostThrottled, SkillError
from canarchy_skills.model.text import printable
from canarchy_skills.model.wording import one_line
from canarchy_skills.net import refusals
from canarchy_skills.net.access import MAY_BE_PRIVATE, NEEDS_CREDENTIALS, Access, encoded_headers
from canarchy_skills.net.credentials import credential_origin, how_to_authenticate
from canarchy_skills.net.errors import fetch_error, silence_error
from canarchy_skills.net.http import Client
from canarchy_skills.net.meter import Meter
from canarchy_skills.net.refusals import ThrottledError, TransientError, WrongGuessError
from canarchy_skills.net.trust import Trust

T = TypeVar("T")
CheckSize = Callable[[int], None]

# Some hosts serve Git's protocol only to an agent whose name starts with `git/`.
_USER_AGENT = "git/2 (canarchy-skills)"
_MAX_REDIRECTS = 10
_FIRST_PAUSE_SECONDS = 0.25
_MAX_SHOWN = 600


class Response(NamedTuple):
    """A successful response, whose body is still to be read."""

    url: str
    """Where the redirects ended."""
    content_type: str
    chunks: Iterator[bytes]


class _HttpRequest(NamedTuple):
    """The arguments of `OriginClient.request`, which stay the same through its retries and redirects."""

    url: str
    body: bytes | None
    headers: Mapping[str, str]
    is_guess: bool


class OriginClient:
    """Makes the requests for one source. `check_address` raises for an address that may not be contacted."""

    def __init__(self, client: Client, access: Access, meter: Meter, check_address: Callable[[str], None]) -> None:
        self.access = access
        self.url = str(access.url.copy_with(userinfo=b""))
        """The address, without any credentials that were typed into it."""
        self._check_address = check_address
        self._client = client
        self._limits = client.limits
        self._meter = meter
        self._address = meter.address
        self._has_answered = False
        self._explanation = ""
        """Why a credential was forbidden. It is kept, since those after it may get a less telling answer."""

    def sanitized(self, text: str) -> str:
        """A host's message as one short line, without any secret that it was sent."""
        return printable(one_line(self.access.redacted(text)[:_MAX_SHOWN]))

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
        request = _HttpRequest(url, body, headers, is_guess)
        tries = 1
        while True:
            try:
                return self._attempt(request, consume)
            except TransientError as error:
                is_throttled = isinstance(error, ThrottledError)
                auth = self.access.auth_at(httpx.URL(url))
                if is_throttled and auth and auth.authenticate():  # The host may limit only anonymous requests.
                    continue
                if is_guess and not error.retry_after and not is_throttled:
                    raise WrongGuessError from None
                if tries >= self._limits.tries or error.retry_after > self._limits.silence_seconds:
                    raise self._final_error(error) from None
                seconds = error.retry_after or _FIRST_PAUSE_SECONDS * 2 ** (tries - 1)
                if is_throttled:
                    self._client.pause(httpx.URL(url).host, seconds)
                time.sleep(seconds)
                tries += 1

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

    def _final_error(self, error: TransientError) -> SkillError:
        is_throttled = isinstance(error, ThrottledError)
        wait = f" It asks us to wait {error.retry_after:.0f} s." if error.retry_after else ""
        hint = "Try again later."
        if is_throttled and not self.access.auth.is_authenticated:
            hint = f"For a higher rate limit, {how_to_authenticate(credential_origin(self.url))}."
        failure = fetch_error(self._address, f"{str(error).rstrip('.')}.{wait}", hint)
        return HostThrottled(failure.message, failure.hint, error.retry_after) if is_throttled else failure

    def _attempt(self, request: _HttpRequest, consume: Callable[[Response], T]) -> T:
        """Makes the request once, and turns httpx's errors into ours."""
        try:
            with closing(self._follow(request)) as response:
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
            proxy = self.access.route(error.request.url).proxy
            raise refusals.connection_error(error, self._address, proxy, self._limits) from None

    def _status_error(self, request: _HttpRequest, response: httpx.Response) -> Exception:
        status = response.status_code
        explanation = self._explanation or self._explanation_in(response)
        proxy = self.access.route(response.url).proxy
        error = refusals.status_error(response, self._address, self.url, explanation, proxy)
        if isinstance(error, SkillError) and status in MAY_BE_PRIVATE and self.access.withholds_from(response.url):
            return refusals.with_withheld_credentials(error, self._address, self.url)
        if status == 401 and self._is_known_public(request):  # One of GitHub's ways to throttle.
            return ThrottledError(f"it is limiting anonymous downloads, and answered 401. {explanation}".strip())
        return error

    def _is_known_public(self, request: _HttpRequest) -> bool:
        """Whether the host has shown the repository without credentials before this request."""
        if self.access.auth.trust is Trust.ANONYMOUS:
            return self._has_answered
        follows_handshake = self.access.is_git and not request.is_guess and request.url.endswith("/git-upload-pack")
        return follows_handshake and not self.access.auth.has_tried_credentials

    def _follow(self, request: _HttpRequest) -> httpx.Response:
        """Returns the last response, after following redirects and trying each credential that the host asks for."""
        url = httpx.URL(request.url)
        redirects = 0
        while True:
            response = self._send(request, url)
            if request.is_guess and not refusals.is_answer_to_guess(response):
                _discard(response)
                raise WrongGuessError
            auth = self.access.auth_at(url)
            if response.has_redirect_location:
                redirects += 1
                url = self._redirect_target(url, response, redirects)
                self.access.note_redirect(url)
            elif not auth or not auth.try_again_after(response):
                break
            if response.status_code == 403 and not self._explanation:
                self._explanation = self._explanation_in(response)
            _discard(response)
        if response.status_code in NEEDS_CREDENTIALS and self.access.ask_for_trust(response.url):
            _discard(response)
            return self._follow(request)
        return response

    def _send(self, request: _HttpRequest, url: httpx.URL) -> httpx.Response:
        """Sends a request to `url`, which is its own or one that it was redirected to."""
        target = url.copy_with(userinfo=b"")
        self._check_address(str(target.copy_with(query=None)))
        agent = os.environ.get("GIT_HTTP_USER_AGENT") or self.access.settings_at(url).text("http.useragent")
        usual = [("User-Agent", agent or _USER_AGENT), ("Accept", "*/*"), ("Accept-Encoding", "identity")]
        headers = encoded_headers(usual)
        headers.update(self.access.headers(url, httpx.URL(request.url), request.headers))
        method = "GET" if request.body is None else "POST"
        outgoing = httpx.Request(method, target, headers=headers, content=request.body)
        return self._client.send(outgoing, self.access.route(url), self.access.config)

    def _redirect_target(self, url: httpx.URL, response: httpx.Response, redirects: int) -> httpx.URL:
        """Where `response` sends us. A loop is refused, and so is a change to any scheme but https."""
        target = url.join(response.headers["location"])
        if redirects > _MAX_REDIRECTS:
            reason = "it redirects in a loop"
        elif self.access.is_git and is_false(self.access.settings.text("http.followredirects")):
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
        for chunk in self._meter.watch(response.iter_bytes()):
            inflated += len(chunk)
            self._limits.check_inflation(inflated, response.num_bytes_downloaded, self._address)
            yield chunk


def _compressions(response: httpx.Response) -> list[str]:
    """The encodings that httpx would undo. Object stores also send mere labels here, such as `aws-chunked`."""
    encodings = [name.lower() for name in response.headers.get_list("content-encoding", split_commas=True)]
    return [name for name in encodings if name in ("gzip", "deflate", "br", "zstd")]


def _discard(response: httpx.Response) -> None:
    if response.headers.get("content-length") == "0" and not response.is_closed:
        response.read()  # That frees the connection for the next request.
    response.close()

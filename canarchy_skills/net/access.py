"""Decides whether an origin may get a credential. Every secret in an HTTP request passes through `Access`.

Each of these secrets goes only to what is beside it:

    typed into the source's address              that origin, its upgrade to https, and GitHub's API for a release
    typed into a catalog's address               the sources at that origin
    a token, .netrc, a credential helper, gh     the source's origin or a moved repository's, if it is stored for that
    an http.extraHeader with a URL               the same
    an http.extraHeader with none, and askpass   a repository at an origin with `Trust.FULL`
    a cookie                                     the host that it names
    a caller's header, as for Git LFS            the origin of the address that came with it
    a client certificate                         any origin, unless the session is anonymous
    a proxy's password                           that proxy. An anonymous session does not prompt for it
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

import httpx

from canarchy_skills.gitconfig.settings import Config, http_settings
from canarchy_skills.model.address import GITHUB_API, origin_of
from canarchy_skills.model.source import Source
from canarchy_skills.net import tls
from canarchy_skills.net.credentials import (
    Credential,
    askpass_program,
    cookies_for,
    credential_origin,
    is_github,
    stored_credentials,
)
from canarchy_skills.net.errors import fetch_error
from canarchy_skills.net.http import Route, proxy_address
from canarchy_skills.net.trust import Trust, TrustedOrigins

# Azure DevOps may answer bad credentials with 203 and its sign-in page.
NEEDS_CREDENTIALS = (401, 203)
MAY_BE_PRIVATE = (*NEEDS_CREDENTIALS, 403, 404)
# These contain no secret, so they may follow a redirect to another origin.
_PUBLIC_HEADERS = ("accept", "content-encoding", "content-type", "git-protocol")
_SHORTEST_SECRET = 4  # Hiding the `1` of `?raw=1` would only garble the text.


class Access:
    """The secrets of a source, or of its mirror at `url`, and what each origin that it leads to may get of them.

    `shared` has the session's credentials from catalogs' addresses, by `credential_origin`.
    """

    def __init__(
        self, source: Source, url: str, config: Config, origins: TrustedOrigins, shared: dict[str, Credential]
    ) -> None:
        try:
            self.url = httpx.URL(url)
        except (httpx.InvalidURL, UnicodeError):
            raise fetch_error(source.address, "the address is malformed") from None
        self.config = config
        self.is_git = source.kind == "git"
        self.settings = http_settings(config, url)
        self._origins = origins
        self._shared = shared
        self._all_auths: list[OriginAuth] = []
        trust = origins.trust_in(url, config) if self.is_git else origins.default
        if self.is_git and trust is Trust.SCOPED:
            origins.record_indirect(url)
        self._start(trust)

    def auth_at(self, url: httpx.URL) -> OriginAuth | None:
        """Returns the authentication for `url`, or None at an origin that gets no credentials."""
        if _origin(url) in self._moved:
            return self._moved[_origin(url)]
        return self.auth if _may_share_secrets(self.url, url) else None

    def headers(self, url: httpx.URL, first_url: httpx.URL, given: Mapping[str, str]) -> httpx.Headers:
        """Returns the headers that `url` may see. The caller's `given` ones were meant for `first_url`."""
        headers = httpx.Headers()
        if cookies := cookies_for(self.settings_at(url), url):
            headers.update(encoded_headers([("Cookie", "; ".join(cookies))]))
        if auth := self.auth_at(url):
            headers.update(encoded_headers(auth.headers()))
        if not _may_share_secrets(first_url, url):
            given = {name: value for name, value in given.items() if name.lower() in _PUBLIC_HEADERS}
        headers.update(given)
        return headers

    def route(self, url: httpx.URL) -> Route:
        """Returns the proxy and the certificates for a connection to `url`."""
        settings = self.settings_at(url)
        is_anonymous = self.auth.trust is Trust.ANONYMOUS
        certificates = tls.for_host(settings) if url.scheme == "https" else None
        if certificates and is_anonymous:
            certificates = certificates._replace(client_certificate="", client_key="")
        pinned_key = settings.text(tls.PINNED_KEY) or ""
        return Route(proxy_address(settings, url), tls.for_proxy(settings), not is_anonymous, certificates, pinned_key)

    def settings_at(self, url: httpx.URL) -> Config:
        """Returns Git's `http.*` settings for the source. At another origin, those that name it come on top."""
        if _origin(url) == _origin(self.url):
            return self.settings
        # A key that is pinned for the source's host says nothing of another host's.
        inherited = self.settings.without(tls.PINNED_KEY)
        own = [setting for setting in self.config.settings if "://" in setting.key or setting.key == tls.PINNED_KEY]
        return Config([*inherited.settings, *http_settings(Config(own), str(url)).settings])

    def note_redirect(self, url: httpx.URL) -> None:
        """Gives a redirect's origin the user's credentials for it, if http became https or a repository moved."""
        if _origin(url) in (_origin(self.url), *self._moved):
            return
        moved = url.copy_with(userinfo=b"", path=url.path.removesuffix("/info/refs"), query=None)
        if _may_share_secrets(self.url, url):
            if not self.auth.is_authenticated:
                upgraded = moved.copy_with(userinfo=self.url.userinfo)
                self._moved[_origin(url)] = self._new_auth(upgraded, self.auth.trust)
        elif self.is_git and url.path.endswith("/info/refs"):
            self._moved[_origin(url)] = self._new_auth(moved, self._origins.default)

    def withholds_from(self, url: httpx.URL) -> bool:
        """Whether the user has credentials that `url` would get if the repository's origin were trusted."""
        if self.auth.trust is Trust.FULL or not self.is_git or not _may_share_secrets(self.url, url):
            return False
        all_headers = _extra_headers(http_settings(self.config, str(self.url)))
        return all_headers != self.auth.extra_headers or bool(askpass_program(self.config))

    def ask_for_trust(self, url: httpx.URL) -> bool:
        """Asks the user to trust the source's origin, if `url` would then get more. Returns whether they agreed."""
        if not self.withholds_from(url) or not self._origins.ask(str(self.url)):
            return False
        self._start(Trust.FULL)
        return True

    def github_api_url(self, path: str) -> str:
        """Returns an address in GitHub's API, with any credentials that were typed into this source on GitHub."""
        return str(httpx.URL(f"https://{GITHUB_API}{path}").copy_with(userinfo=self.url.userinfo))

    def share_credential(self) -> None:
        """Lets later sources at the same origin use this one's credential."""
        if self.auth.credential:
            self._shared[credential_origin(str(self.url))] = self.auth.credential

    def redacted(self, text: str) -> str:
        """Returns a host's text without any secret that it may have been sent."""
        secrets = [value for _, value in self.url.params.multi_items()]
        secrets += [cookie.partition("=")[2] for cookie in cookies_for(self.settings, self.url)]
        secrets += [secret for auth in self._all_auths for secret in auth.secrets()]
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return text

    def _start(self, trust: Trust) -> None:
        self.auth = self._new_auth(self.url, trust, self._shared.get(credential_origin(str(self.url))))
        """The authentication at the source's own origin."""
        self._moved: dict[str | None, OriginAuth] = {}

    def _new_auth(self, url: httpx.URL, trust: Trust, shared: Credential | None = None) -> OriginAuth:
        auth = OriginAuth(url, self.config, trust, shared, is_git=self.is_git)
        self._all_auths.append(auth)
        return auth


class OriginAuth:
    """The credential that one origin is being sent, and which is tried next if it refuses. Any in `url` come first.

    As with Git, stored credentials are tried only once the host asks: a stale token then harms no public source.
    """

    def __init__(
        self, url: httpx.URL, config: Config, trust: Trust, shared: Credential | None, *, is_git: bool
    ) -> None:
        self.trust = trust
        self.credential: Credential | None = None
        settings = http_settings(config if trust is Trust.FULL else config.without("http.extraheader"), str(url))
        self.extra_headers = _extra_headers(settings)
        self._url = url
        self._config = config
        self._is_git = is_git
        self._has_auth_header = any(name.lower() == "authorization" for name, _ in self.extra_headers)
        self._typed = Credential(url.username, url.password) if url.userinfo else None
        self._untried: Iterator[Credential] | None = None
        self._tried: list[Credential] = []
        self._is_confirmed = False
        self._was_asked = False
        if self._has_auth_header:
            return
        if self._typed and (self._typed.password or not is_git):
            # A repository's address may have a name with no password. Gitea refuses that even where it is public.
            self._use(self._typed)
        elif shared:
            self._use(shared)
        elif settings.text("http.proactiveauth") in ("basic", "auto"):
            self._try_next()

    def headers(self) -> list[tuple[str, str]]:
        if self.credential is None:
            return self.extra_headers
        others = [(name, value) for name, value in self.extra_headers if name.lower() != "authorization"]
        return [*others, ("Authorization", self.credential.authorization)]

    def secrets(self) -> list[str]:
        """Each text that has been sent, and must not be shown if the host repeats it."""
        secrets = [credential.password or credential.user for credential in self._tried]
        values = [credential.authorization for credential in self._tried] + [value for _, value in self.extra_headers]
        return secrets + [value.rpartition(" ")[2] for value in values]

    @property
    def is_authenticated(self) -> bool:
        return self.credential is not None or self._has_auth_header

    @property
    def has_tried_credentials(self) -> bool:
        return bool(self._tried) or self._has_auth_header

    def try_again_after(self, response: httpx.Response) -> bool:
        """Records a response. If it is a refusal and there is another credential to try, uses that and returns True."""
        status = response.status_code
        if status == 200:
            self._confirm()
            return False
        if status in NEEDS_CREDENTIALS:
            self._was_asked = self._was_asked or self.credential is None
            return self._try_next(response.headers.get_list("www-authenticate")) or self._try_without_credential()
        if status not in (403, 404):
            return False
        if response.url.path.endswith("/info/refs"):
            # That is how Git hosts answer a good token for some other repository, as a CI job's is.
            return bool(self._typed or self.is_authenticated) and self._try_next()
        # GitHub answers so for a private file. The file may just be missing, so nobody is prompted.
        return is_github(credential_origin(str(self._url))) and self._try_next(quietly=True)

    def authenticate(self) -> bool:
        """Starts to send the first stored credential, if none is being sent. Returns whether it did."""
        return not self.is_authenticated and self._try_next(quietly=True)

    def _try_next(self, challenges: Sequence[str] = (), quietly: bool = False) -> bool:
        if self._untried is None:
            self._untried = self._candidates(challenges, quietly)
        for credential in self._untried:
            if all(credential.authorization != tried.authorization for tried in self._tried):
                self._use(credential)
                return True
        return False

    def _try_without_credential(self) -> bool:
        """Drops a refused credential that the host never asked for, since the source may be public."""
        is_download_with_password = not self._is_git and self._typed and self._typed.password
        # Without the password, a site might send its sign-in page in place of the download.
        if self._was_asked or is_download_with_password:
            return False
        self.credential = None
        return True

    def _candidates(self, challenges: Sequence[str], quietly: bool) -> Iterator[Credential]:
        if self._typed:
            yield self._typed  # A name with no password may be a token.
            if self._typed.password:
                return
        if self.trust is not Trust.ANONYMOUS:
            askpass = self.trust is Trust.FULL
            yield from stored_credentials(self._config, str(self._url), challenges, quietly=quietly, askpass=askpass)

    def _use(self, credential: Credential) -> None:
        self.credential = credential
        self._tried.append(credential)
        self._is_confirmed = False

    def _confirm(self) -> None:
        """Some helpers save a credential that a person has just entered only once they hear that it worked."""
        if self.credential and self.credential.confirm and not self._is_confirmed:
            self._is_confirmed = True
            self.credential.confirm()


def encoded_headers(headers: list[tuple[str, str]]) -> httpx.Headers:
    """Returns headers with the bytes that the user's files have, which need not be ASCII."""
    return httpx.Headers([(os.fsencode(name), os.fsencode(value)) for name, value in headers])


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


def _extra_headers(settings: Config) -> list[tuple[str, str]]:
    """The name and value in each `http.extraHeader`. As with curl, a line that is not `Name: value` is not sent."""
    headers = []
    for line in settings.values("http.extraheader"):
        name, _, value = line.partition(":")
        if value.strip():
            headers.append((name.strip(), value.strip()))
    return headers

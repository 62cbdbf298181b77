"""The secrets that one origin is sent, and which credential is tried next when it refuses a request."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import httpx

from canarchy_skills.gitconfig.settings import Config, http_settings
from canarchy_skills.net.credentials import (
    Credential,
    askpass_program,
    credential_origin,
    is_github,
    stored_credentials,
)

# Azure DevOps may answer bad credentials with 203 and its sign-in page.
NEEDS_CREDENTIALS = (401, 203)


class Access:
    """The headers and credentials that one source sends to the origin of `url`. Any in `url` are tried first.

    As with Git, stored credentials are tried only once the host asks: a stale token then harms no public source.

    Only an origin that `is_trusted` gets unscoped credentials: see `net/trust.py`. Without `may_log_in`, no stored
    credential is looked up.
    """

    def __init__(
        self,
        url: httpx.URL,
        config: Config,
        *,
        is_git: bool,
        is_trusted: bool,
        may_log_in: bool,
        shared: Credential | None = None,
    ) -> None:
        self._url = url
        self._config = config
        self._is_git = is_git
        self._may_log_in = may_log_in
        self.is_trusted = is_trusted
        settings = http_settings(config if is_trusted else config.without("http.extraheader"), str(url))
        self._extra_headers = _parse_headers(settings.values("http.extraheader"))
        self._has_auth_header = any(name.lower() == "authorization" for name, _ in self._extra_headers)
        self._typed = Credential(url.username, url.password) if url.userinfo else None
        self._untried: Iterator[Credential] | None = None
        self._tried: list[Credential] = []
        self._is_confirmed = False
        self._was_asked = False
        self.credential: Credential | None = None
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
            return self._extra_headers
        others = [(name, value) for name, value in self._extra_headers if name.lower() != "authorization"]
        return [*others, ("Authorization", self.credential.authorization)]

    def secrets(self) -> list[str]:
        """Each text that has been sent, and must not be shown if the host repeats it."""
        secrets = [credential.password or credential.user for credential in self._tried]
        values = [credential.authorization for credential in self._tried] + [value for _, value in self._extra_headers]
        return secrets + [value.rpartition(" ")[2] for value in values]

    @property
    def is_anonymous(self) -> bool:
        return self.credential is None and not self._has_auth_header

    @property
    def has_tried_credentials(self) -> bool:
        return bool(self._tried) or self._has_auth_header

    @property
    def withholds_credentials(self) -> bool:
        """Whether the user has credentials that this repository would get if its origin were trusted."""
        if self.is_trusted or not self._is_git:
            return False
        all_headers = _parse_headers(http_settings(self._config, str(self._url)).values("http.extraheader"))
        return all_headers != self._extra_headers or bool(askpass_program(self._config))

    def try_again_after(self, response: httpx.Response) -> bool:
        """Records a response. If it is a refusal and there is another credential to try, uses that and returns True."""
        status = response.status_code
        if status == 200:
            self._confirm()
            return False
        if status in NEEDS_CREDENTIALS:
            self._was_asked = self._was_asked or self.credential is None
            return self._try_next(response.headers.get_list("www-authenticate")) or self._try_anonymous()
        if status not in (403, 404):
            return False
        if response.url.path.endswith("/info/refs"):
            # That is how Git hosts answer a good token for some other repository, as a CI job's is.
            return bool(self._typed or not self.is_anonymous) and self._try_next()
        # GitHub answers so for a private file. The file may just be missing, so nobody is prompted.
        return is_github(credential_origin(str(self._url))) and self._try_next(quietly=True)

    def authenticate(self) -> bool:
        """Starts to send the first stored credential, if none is being sent. Returns whether it did."""
        return self.is_anonymous and self._try_next(quietly=True)

    def _try_next(self, challenges: Sequence[str] = (), quietly: bool = False) -> bool:
        if self._untried is None:
            self._untried = self._candidates(challenges, quietly)
        for credential in self._untried:
            if all(credential.authorization != tried.authorization for tried in self._tried):
                self._use(credential)
                return True
        return False

    def _try_anonymous(self) -> bool:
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
        if not self._may_log_in:
            return
        yield from stored_credentials(
            self._config, str(self._url), challenges, quietly=quietly, askpass=self.is_trusted
        )

    def _use(self, credential: Credential) -> None:
        self.credential = credential
        self._tried.append(credential)
        self._is_confirmed = False

    def _confirm(self) -> None:
        """Some helpers save a credential that a person has just entered only once they hear that it worked."""
        if self.credential and self.credential.confirm and not self._is_confirmed:
            self._is_confirmed = True
            self.credential.confirm()


def _parse_headers(lines: list[str]) -> list[tuple[str, str]]:
    """The name and value in each `Name: value`. As with curl, any other line is not sent."""
    headers = []
    for line in lines:
        name, _, value = line.partition(":")
        if value.strip():
            headers.append((name.strip(), value.strip()))
    return headers

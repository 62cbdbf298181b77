"""The secrets that one origin is sent, and which login is tried next when it turns a request down."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import httpx

from canarchy_skills.gitconfig.settings import Config
from canarchy_skills.gitconfig.urls import http_settings
from canarchy_skills.net import tokens
from canarchy_skills.net.credential_programs import askpass_program
from canarchy_skills.net.credentials import stored_logins
from canarchy_skills.net.login import Login

# Azure DevOps may answer a bad login with 203 and its sign-in page.
NEEDS_LOGIN = (401, 203)


class Access:
    """The headers and logins that one source sends to the origin of `url`, which may have a login typed into it.

    As with Git, a stored login is tried only once the host asks: a stale token then harms no public source.

    Only an origin that `is_trusted` gets unscoped credentials: see `net/trust.py`.
    """

    def __init__(
        self, url: httpx.URL, config: Config, *, is_git: bool, is_trusted: bool, shared: Login | None = None
    ) -> None:
        self._url = url
        self._config = config
        self._is_git = is_git
        self.is_trusted = is_trusted
        settings = http_settings(config if is_trusted else config.without("http.extraheader"), str(url))
        self._extra_headers = _parse_headers(settings.values("http.extraheader"))
        self._has_login_header = any(name.lower() == "authorization" for name, _ in self._extra_headers)
        self._typed = Login(url.username, url.password) if url.userinfo else None
        self._untried: Iterator[Login] | None = None
        self._tried: list[Login] = []
        self._is_confirmed = False
        self._was_asked = False
        self.login: Login | None = None
        if self._has_login_header:
            return
        if self._typed and (self._typed.password or not is_git):
            # A repository's address may have a name with no password. Gitea refuses that even where it needs no login.
            self._use(self._typed)
        elif shared:
            self._use(shared)
        elif settings.text("http.proactiveauth") in ("basic", "auto"):
            self._try_next_login()

    def headers(self) -> list[tuple[str, str]]:
        if self.login is None:
            return self._extra_headers
        others = [(name, value) for name, value in self._extra_headers if name.lower() != "authorization"]
        return [*others, ("Authorization", self.login.authorization)]

    def secrets(self) -> list[str]:
        """Each text that has been sent, and must not be shown if the host repeats it."""
        secrets = [login.password or login.user for login in self._tried]
        values = [login.authorization for login in self._tried] + [value for _, value in self._extra_headers]
        return secrets + [value.rpartition(" ")[2] for value in values]

    @property
    def is_anonymous(self) -> bool:
        return self.login is None and not self._has_login_header

    @property
    def has_tried_login(self) -> bool:
        return bool(self._tried) or self._has_login_header

    @property
    def withholds_credentials(self) -> bool:
        """Whether the user has credentials that this repository would get if its origin were trusted."""
        if self.is_trusted or not self._is_git:
            return False
        all_headers = _parse_headers(http_settings(self._config, str(self._url)).values("http.extraheader"))
        return all_headers != self._extra_headers or bool(askpass_program(self._config))

    def try_again_after(self, response: httpx.Response) -> bool:
        """Takes note of an answer. If it is a refusal and there is another way in, changes to that and returns True."""
        status = response.status_code
        if status == 200:
            self._confirm()
            return False
        if status in NEEDS_LOGIN:
            self._was_asked = self._was_asked or self.login is None
            return self._try_next_login(response.headers.get_list("www-authenticate")) or self._try_no_login()
        if status not in (403, 404):
            return False
        if response.url.path.endswith("/info/refs"):
            # That is how Git hosts answer a good token for some other repository, as a CI job's is.
            return bool(self._typed or not self.is_anonymous) and self._try_next_login()
        # GitHub never asks for the login to a private file. The file may just be missing, so nobody is prompted.
        return tokens.is_github(tokens.login_origin(str(self._url))) and self._try_next_login(quietly=True)

    def log_in(self) -> bool:
        """Starts to send the first stored login, if none is being sent. Returns whether it did."""
        return self.is_anonymous and self._try_next_login(quietly=True)

    def _try_next_login(self, challenges: Sequence[str] = (), quietly: bool = False) -> bool:
        if self._untried is None:
            self._untried = self._logins(challenges, quietly)
        for login in self._untried:
            if all(login.authorization != tried.authorization for tried in self._tried):
                self._use(login)
                return True
        return False

    def _try_no_login(self) -> bool:
        """Drops a refused login that the host never asked for, since the source may be public."""
        is_download_with_password = not self._is_git and self._typed and self._typed.password
        # Without the password, a site might send its login page in place of the download.
        if self._was_asked or is_download_with_password:
            return False
        self.login = None
        return True

    def _logins(self, challenges: Sequence[str], quietly: bool) -> Iterator[Login]:
        if self._typed:
            yield self._typed  # A name with no password may be a token.
            if self._typed.password:
                return
        yield from stored_logins(self._config, str(self._url), challenges, quietly=quietly, askpass=self.is_trusted)

    def _use(self, login: Login) -> None:
        self.login = login
        self._tried.append(login)
        self._is_confirmed = False

    def _confirm(self) -> None:
        """Some helpers keep a login that a person has just made only once they hear that it worked."""
        if self.login and self.login.confirm and not self._is_confirmed:
            self._is_confirmed = True
            self.login.confirm()


def _parse_headers(lines: list[str]) -> list[tuple[str, str]]:
    """The name and value in each `Name: value`. As with curl, any other line is not sent."""
    headers = []
    for line in lines:
        name, _, value = line.partition(":")
        if value.strip():
            headers.append((name.strip(), value.strip()))
    return headers

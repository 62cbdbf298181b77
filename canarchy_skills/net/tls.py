"""Which certificate authorities are trusted, and which certificate of the user's own is shown to a host."""

from __future__ import annotations

import os
import ssl
import sys
from contextlib import suppress
from typing import NamedTuple

from canarchy_skills.gitconfig.locations import expand_path
from canarchy_skills.gitconfig.settings import Config
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.net.credential_programs import certificate_password

_A_FULL_STORE = 50  # Mozilla's has over a hundred authorities.
# Behind a proxy that inspects TLS, its authority is often named only to Node.js, Python or curl.
_OTHER_TOOLS_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class Certificates(NamedTuple):
    """The paths that the user gives Git for TLS. Each is "" where there is none."""

    authorities: str
    authorities_folder: str
    client_certificate: str
    client_key: str


def for_host(settings: Config) -> Certificates:
    """The certificates in Git's variables and in its `http.*` settings for a URL."""
    authorities = _path(settings, "http.sslcainfo", "GIT_SSL_CAINFO")
    if settings.text("http.sslbackend") == "schannel" and not os.path.isfile(authorities):
        authorities = ""  # Git then uses Windows' store, and does not mind a path that an old install has left.
    return Certificates(
        authorities,
        _path(settings, "http.sslcapath", "GIT_SSL_CAPATH"),
        _path(settings, "http.sslcert", "GIT_SSL_CERT"),
        _path(settings, "http.sslkey", "GIT_SSL_KEY"),
    )


def for_proxy(settings: Config) -> Certificates:
    """The same, for an https:// proxy."""
    return Certificates(
        _path(settings, "http.proxysslcainfo", "GIT_PROXY_SSL_CAINFO"),
        "",
        _path(settings, "http.proxysslcert", "GIT_PROXY_SSL_CERT"),
        _path(settings, "http.proxysslkey", "GIT_PROXY_SSL_KEY"),
    )


def context(certificates: Certificates, config: Config) -> ssl.SSLContext:
    """Returns a context that trusts the system's authorities and the user's. `config` may lead to a key's password."""
    context = empty_context()
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As with curl, an authority that is named need be no root.
    _trust_authorities(context, certificates)
    if certificates.client_certificate:
        _load_client_certificate(context, certificates, config)
    return context


def empty_context() -> ssl.SSLContext:
    """Returns a context that verifies hosts, and has read no certificate yet."""
    if sys.platform in ("darwin", "win32"):
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Elsewhere the system's store is OpenSSL's. truststore would read it for each connection, one at a time.
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _path(settings: Config, key: str, variable: str) -> str:
    path = os.environ.get(variable) or expand_path(settings.text(key) or "")
    return "" if path.startswith("%(prefix)") else path  # That is Git's own copy of the public authorities.


def _trust_authorities(context: ssl.SSLContext, certificates: Certificates) -> None:
    system = ssl.get_default_verify_paths()
    files = {os.environ.get("SSL_CERT_FILE"), certificates.authorities}
    named_to_others = {os.environ[name] for name in _OTHER_TOOLS_VARIABLES if os.environ.get(name)}
    for file in named_to_others - files - {system.cafile}:
        with suppress(OSError):  # It was not set for us, so a stale path is no error.
            context.load_verify_locations(file)
    # SSL_CERT_DIR may list several folders. OpenSSL takes such a list, but `system` has only a single folder.
    for folder in filter(None, (system.capath, os.environ.get("SSL_CERT_DIR"), certificates.authorities_folder)):
        context.load_verify_locations(capath=folder)
    # A folder of certificates is read as needed, while one file of them all takes 50 ms.
    if not system.capath or not _is_full_store(system.capath):
        files.add(_bundle_file(system.openssl_cafile))
    for file in filter(None, files):
        try:
            context.load_verify_locations(file)
        except OSError as error:
            hint = "SSL_CERT_FILE, GIT_SSL_CAINFO and Git's http.sslCAInfo name a file of PEM certificates."
            raise SkillError(Code.CONFIG_INVALID, f"Cannot read certificates from {file}: {error}", hint) from None


def _load_client_certificate(context: ssl.SSLContext, certificates: Certificates, config: Config) -> None:
    file = certificates.client_certificate
    try:
        context.load_cert_chain(file, certificates.client_key or None, lambda: certificate_password(config, file))
    except (OSError, ValueError) as error:
        hint = (
            "Git's http.sslCert and http.sslKey name PEM files. "
            "The password of an encrypted key comes from a credential helper or GIT_ASKPASS."
        )
        raise SkillError(Code.CONFIG_INVALID, f"Cannot use the client certificate {file}: {error}", hint) from None
    context.post_handshake_auth = True  # A host may ask for it only once it has seen the path.


def _is_full_store(folder: str) -> bool:
    certificates = [name for name in os.listdir(folder) if name.endswith(".0")]
    return len(certificates) >= _A_FULL_STORE


def _bundle_file(system_file: str) -> str:
    """The file of all public authorities: the system's if it has one, or else certifi's."""
    if os.path.isfile(system_file):
        return system_file
    import certifi  # It is slow to import, and few systems need it.

    return certifi.where()

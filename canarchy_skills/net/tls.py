"""TLS as Git configures it: the trusted CA certificates, the user's client certificate, and pinned public keys."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import ssl
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from canarchy_skills.gitconfig.settings import Config, expand_path
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.net.credentials import certificate_password

_FULL_STORE_SIZE = 50  # Mozilla's has over a hundred certificates.
# Behind a proxy that inspects TLS, its CA is often named only to Node.js, Python or curl.
_OTHER_TOOLS_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
PINNED_KEY = "http.pinnedpubkey"
_HASH_PREFIX = "sha256//"
_PEM = rb"-----BEGIN PUBLIC KEY-----([^-]*)-----END PUBLIC KEY-----"
_VERSION_TAG = 0xA0
_FIELDS_BEFORE_KEY = 5  # The serial number, the signature's algorithm, the issuer, the validity and the subject.


class Certificates(NamedTuple):
    """The paths that the user gives Git for TLS. Each is "" where there is none."""

    ca_file: str
    ca_folder: str
    client_certificate: str
    client_key: str


def for_host(settings: Config) -> Certificates:
    """The certificates in Git's variables and in its `http.*` settings for a URL."""
    ca_file = _path(settings, "http.sslcainfo", "GIT_SSL_CAINFO")
    if settings.text("http.sslbackend") == "schannel" and not os.path.isfile(ca_file):
        ca_file = ""  # Git then uses Windows' store, and does not mind a path that an old install has left.
    return Certificates(
        ca_file,
        _path(settings, "http.sslcapath", "GIT_SSL_CAPATH"),
        _path(settings, "http.sslcert", "GIT_SSL_CERT"),
        _path(settings, "http.sslkey", "GIT_SSL_KEY"),
    )


def for_proxy(settings: Config) -> Certificates:
    """The certificates for an https:// proxy."""
    return Certificates(
        _path(settings, "http.proxysslcainfo", "GIT_PROXY_SSL_CAINFO"),
        "",
        _path(settings, "http.proxysslcert", "GIT_PROXY_SSL_CERT"),
        _path(settings, "http.proxysslkey", "GIT_PROXY_SSL_KEY"),
    )


def context(certificates: Certificates, config: Config) -> ssl.SSLContext:
    """Returns a context that trusts the system's CAs and the user's. `config` may lead to a key's password."""
    context = empty_context()
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As with curl, a CA that is named need be no root.
    _load_ca_certificates(context, certificates)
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
    path = os.environ.get(variable) or settings.path(key)
    return "" if path.startswith("%(prefix)") else path  # That is Git's own copy of the public CA certificates.


def _load_ca_certificates(context: ssl.SSLContext, certificates: Certificates) -> None:
    system = ssl.get_default_verify_paths()
    files = {os.environ.get("SSL_CERT_FILE"), certificates.ca_file}
    named_to_others = {os.environ[name] for name in _OTHER_TOOLS_VARIABLES if os.environ.get(name)}
    for file in named_to_others - files - {system.cafile}:
        with suppress(OSError):  # It was not set for us, so a stale path is no error.
            context.load_verify_locations(file)
    # SSL_CERT_DIR may list several folders. OpenSSL takes such a list, but `system` has only a single folder.
    for folder in filter(None, (system.capath, os.environ.get("SSL_CERT_DIR"), certificates.ca_folder)):
        context.load_verify_locations(capath=folder)
    # A folder of certificates is read as needed, while one file of them all takes 50 ms.
    hashed = [name for name in os.listdir(system.capath) if name.endswith(".0")] if system.capath else []
    if len(hashed) < _FULL_STORE_SIZE:
        files.add(_bundle_file(system.openssl_cafile))
    for file in filter(None, files):
        try:
            context.load_verify_locations(file)
        except OSError as error:
            hint = "Set SSL_CERT_FILE, GIT_SSL_CAINFO or Git's http.sslCAInfo to a file of PEM certificates."
            raise SkillError(Code.CONFIG_INVALID, f"Cannot read certificates from {file}: {error}", hint) from None


def _load_client_certificate(context: ssl.SSLContext, certificates: Certificates, config: Config) -> None:
    file = certificates.client_certificate
    try:
        context.load_cert_chain(file, certificates.client_key or None, lambda: certificate_password(config, file))
    except (OSError, ValueError) as error:
        hint = (
            "Set Git's http.sslCert and http.sslKey to PEM files, "
            "with any password in a credential helper or GIT_ASKPASS."
        )
        raise SkillError(Code.CONFIG_INVALID, f"Cannot use the client certificate {file}: {error}", hint) from None
    context.post_handshake_auth = True  # A host may ask for it only once it has seen the path.


def _bundle_file(system_file: str) -> str:
    """The file of all public CA certificates: the system's if it has one, or else certifi's."""
    if os.path.isfile(system_file):
        return system_file
    import certifi  # It is slow to import, and few systems need it.

    return certifi.where()


class KeyCheck:
    """An httpx `trace` callback that enforces `http.pinnedPubkey` once the handshake ends, before a request."""

    def __init__(self, setting: str, host: str, *, is_proxied: bool) -> None:
        self._pins = _pins(setting)
        self._host = host
        self._is_proxied = is_proxied

    def __call__(self, event: str, info: Mapping[str, Any]) -> None:
        is_with_proxy = self._is_proxied and event.startswith("connection.")
        if not event.endswith(".start_tls.complete") or is_with_proxy:
            return
        stream = info["return_value"]
        certificate = stream.get_extra_info("ssl_object").getpeercert(True)
        found = _pin_of(_public_key(certificate))
        if found not in self._pins:
            stream.close()
            message = f"The public key of {self._host} is {found}, not Git's http.pinnedPubkey. Nothing was sent."
            hint = "If the host's owner confirms that key, put it in http.pinnedPubkey."
            raise SkillError(Code.FETCH_FAILED, message, hint)


def _pins(setting: str) -> list[str]:
    """The hashes in a setting, which lists them with `;` between, or names a key's PEM or DER file."""
    if setting.startswith(_HASH_PREFIX):
        return setting.split(";")
    try:
        data = Path(expand_path(setting)).read_bytes()
        pem = re.search(_PEM, data)
        return [_pin_of(base64.b64decode(pem[1]) if pem else data)]
    except (OSError, ValueError) as error:
        hint = "Set Git's http.pinnedPubkey to sha256//BASE64, or to the path of a public key in PEM or DER."
        raise SkillError(Code.CONFIG_INVALID, f"Cannot read the pinned key {setting}: {error}", hint) from None


def _pin_of(public_key: bytes) -> str:
    return _HASH_PREFIX + base64.b64encode(hashlib.sha256(public_key).digest()).decode()


def _public_key(certificate: bytes) -> bytes:
    """The SubjectPublicKeyInfo of a DER certificate, which the handshake has already verified."""
    signed_part, _ = _contents(certificate, 0)
    position, _ = _contents(certificate, signed_part)
    has_version = certificate[position] == _VERSION_TAG
    for _ in range(has_version + _FIELDS_BEFORE_KEY):
        _, position = _contents(certificate, position)
    _, end = _contents(certificate, position)
    return certificate[position:end]


def _contents(der: bytes, position: int) -> tuple[int, int]:
    """Where the contents of the DER element at `position` start and end."""
    length = der[position + 1]
    start = position + 2
    if length < 0x80:
        return start, start + length
    length_bytes = length - 0x80
    length = int.from_bytes(der[start : start + length_bytes])
    start += length_bytes
    return start, start + length

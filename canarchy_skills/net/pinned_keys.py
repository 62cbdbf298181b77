"""Git's `http.pinnedPubkey`: a host must have one of the given public keys before it is sent anything."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canarchy_skills.gitconfig.locations import expand_path
from canarchy_skills.model.errors import Code, SkillError

KEY = "http.pinnedpubkey"

_HASH_PREFIX = "sha256//"
_PEM = rb"-----BEGIN PUBLIC KEY-----([^-]*)-----END PUBLIC KEY-----"
_VERSION_TAG = 0xA0
_FIELDS_BEFORE_KEY = 5  # The serial number, the signature's algorithm, the issuer, the validity and the subject.


class KeyCheck:
    """An httpx `trace` callback that checks the host's key as soon as the TLS handshake ends."""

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
            message = f"The public key of {self._host} does not match Git's http.pinnedPubkey. It is {found}."
            hint = "Nothing was sent. If the host's owner confirms that key, put it in http.pinnedPubkey."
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
        hint = "Git's http.pinnedPubkey is sha256//BASE64, or the path of a public key in PEM or DER."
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

"""Checks the SSH signature of a commit or a tag against an allowed_signers file, as `git verify-commit` does.

OpenSSH's PROTOCOL.sshsig has the format, and PROTOCOL.u2f that of hardware keys.
"""

from __future__ import annotations

import base64
import hashlib
import math
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.text import decode
from canarchy_skills.security.policy_file import SignedRule
from canarchy_skills.security.signature import SignatureError, SignedObject

_OPTION = r'(?i:cert-authority|(?:namespaces|valid-after|valid-before)="[^"]*")'
_LINE = re.compile(
    rf'(?P<principals>"[^"]+"|[^\s"]+)\s+(?:(?P<options>{_OPTION}(?:,{_OPTION})*)\s+)?'
    r"(?P<type>(?:ssh|ecdsa|sk)-\S+)\s+(?P<key>\S+)(?:\s.*)?"
)
_TIME_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class AllowedSigner(NamedTuple):
    """One line of the file."""

    principals: str
    """Patterns of the names that the key may sign as."""
    key: bytes
    is_ca: bool
    """Whether the key signs other keys' certificates, and nothing itself."""
    namespaces: str
    valid_after: float
    valid_before: float


def allowed_signers(rule: SignedRule) -> list[AllowedSigner]:
    """Reads a rule's file, whose lines are `PRINCIPALS [OPTIONS] TYPE KEY [COMMENT]`, as in ssh-keygen(1)."""
    signers = []
    number = 1
    try:
        for number, line in enumerate(decode(rule.keys).split("\n"), 1):  # noqa: B007 (the error names it)
            if line.strip() and not line.lstrip().startswith("#"):
                signers.append(_parse(line.strip()))
    except (ValueError, KeyError, OverflowError, OSError):
        message = f"{rule.key_file}:{number}: this is not a line of an allowed_signers file."
        hint = "Write a name, any options, and then the public key, as in: ana@example.com ssh-ed25519 AAAA…"
        raise SkillError(Code.CONFIG_INVALID, message, hint, path=str(rule.key_file), line=number) from None
    return signers


def matches(name: str, patterns: str) -> bool:
    """Whether a name matches a list such as `*@example.com,!guest@*`. A pattern after a `!` overrules the others."""
    globs = patterns.replace("[", "[[]").split(",")
    if any(fnmatchcase(name, glob[1:]) for glob in globs if glob.startswith("!")):
        return False
    return any(fnmatchcase(name, glob) for glob in globs if not glob.startswith("!"))


def _parse(line: str) -> AllowedSigner:
    match = _LINE.fullmatch(line)
    if not match:
        raise ValueError(line)
    key = base64.b64decode(match["key"], validate=True)
    if not key[4:].startswith(match["type"].encode()):
        raise ValueError("the key is of another type")
    pairs = re.findall(r'([\w-]+)(?:="([^"]*)")?', match["options"] or "")
    options = {name.lower(): value for name, value in pairs}
    if len(options) != len(pairs):
        raise ValueError("an option is repeated")
    return AllowedSigner(
        principals=match["principals"].strip('"'),
        key=key,
        is_ca="cert-authority" in options,
        namespaces=options.get("namespaces", "*"),
        valid_after=_time(options["valid-after"]) if "valid-after" in options else 0,
        valid_before=_time(options["valid-before"]) if "valid-before" in options else math.inf,
    )


def _time(text: str) -> float:
    """Reads `YYYYMMDD[HHMM[SS]]`, which is local time unless Z or UTC follows."""
    digits = re.sub("(?i)(Z|UTC)$", "", text)
    moment = datetime.strptime(digits, _TIME_FORMATS[len(digits)])
    if digits != text:
        moment = moment.replace(tzinfo=UTC)
    return moment.timestamp()


_MAGIC = b"SSHSIG"
_VERSION = (1).to_bytes(4)
_NAMESPACE = "git"
_MESSAGE_HASHES = {b"sha256": hashlib.sha256, b"sha512": hashlib.sha512}
_RSA_HASHES: dict[bytes, hashes.HashAlgorithm] = {b"rsa-sha2-256": hashes.SHA256(), b"rsa-sha2-512": hashes.SHA512()}
_CURVE_HASHES: dict[int, hashes.HashAlgorithm] = {256: hashes.SHA256(), 384: hashes.SHA384(), 521: hashes.SHA512()}
_SMALLEST_RSA_KEY = 1024


class _Envelope(NamedTuple):
    key: bytes
    """The signer's public key, or its certificate."""
    namespace: bytes
    hash_name: bytes
    signature: bytes

    @classmethod
    def parse(cls, armored: bytes) -> _Envelope:
        body, end, _ = armored.partition(b"\n")[2].partition(b"-----END SSH SIGNATURE-----")
        data = base64.b64decode(b"".join(body.split()), validate=True)
        if not end or not data.startswith(_MAGIC + _VERSION):
            raise ValueError("it is no SSH signature")
        key, namespace, _reserved, hash_name, signature, rest = _split(data.removeprefix(_MAGIC + _VERSION), 5)
        if rest:
            raise ValueError("something follows the signature")
        return cls(key, namespace, hash_name, signature)


def claimed_signer(signed: SignedObject) -> str:
    """Returns the fingerprint of the key in a signature. Nothing is checked."""
    try:
        digest = hashlib.sha256(_Envelope.parse(signed.armored).key).digest()
    except ValueError:
        raise SignatureError(f"the signature of its {signed.kind} is malformed") from None
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


def verify(signed: SignedObject, signers: Sequence[AllowedSigner]) -> str:
    """Returns the principal who signed a commit or a tag, or raises `SignatureError`."""
    try:
        envelope = _Envelope.parse(signed.armored)
        _check_signature(envelope, signed.payload)
        principal = _principal(envelope.key, signers, signed.time or time.time())
    except (ValueError, KeyError, InvalidSignature, UnsupportedAlgorithm):
        raise SignatureError(f"the signature of its {signed.kind} is invalid") from None
    if not principal:
        raise SignatureError(f"its {signed.kind} is signed by {claimed_signer(signed)}, which is no allowed signer")
    return principal


def _principal(key: bytes, signers: Sequence[AllowedSigner], when: float) -> str | None:
    """Returns a name that the key may sign for Git as. Like Git, it tries only those of the first line with the key."""
    current = [signer for signer in signers if signer.valid_after <= when <= signer.valid_before]
    vouching = [signer for signer in current if _names(signer, key, when)]
    if not vouching:
        return None
    for name in _names(vouching[0], key, when):
        for signer in vouching:
            if matches(name, signer.principals) and matches(_NAMESPACE, signer.namespaces):
                return name
    return None


def _names(signer: AllowedSigner, key: bytes, when: float) -> list[str]:
    """Returns the names that one line gives a key: its own, or those in a certificate that its CA issued."""
    if not signer.is_ca:
        return signer.principals.split(",") if signer.key == key else []
    certificate = _load(key)
    if not isinstance(certificate, serialization.SSHCertificate):
        return []
    issuer = certificate.signature_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    if base64.b64decode(issuer.split()[1]) != signer.key or certificate.type != serialization.SSHCertificateType.USER:
        return []
    if not certificate.valid_after <= when < certificate.valid_before:
        return []
    names = [name.decode() for name in certificate.valid_principals]
    return [name for name in names if matches(name, signer.principals)]


def _check_signature(envelope: _Envelope, payload: bytes) -> None:
    if envelope.namespace != _NAMESPACE.encode():
        raise InvalidSignature
    digest = _MESSAGE_HASHES[envelope.hash_name](payload).digest()
    message = _MAGIC + _joined(envelope.namespace, b"", envelope.hash_name, digest)
    algorithm, signature, flags_and_counter = _split(envelope.signature, 2)
    key_type, _ = _split(envelope.key, 1)
    if key_type.startswith(b"sk-"):  # A hardware key signs more, and its public key ends with an application's name.
        application = _split(envelope.key, 3 if b"ed25519" in key_type else 4)[-2]
        message = hashlib.sha256(application).digest() + flags_and_counter + hashlib.sha256(message).digest()

    key = _load(envelope.key)
    if isinstance(key, serialization.SSHCertificate):
        key.verify_cert_signature()
        key = key.public_key()
    if isinstance(key, ed25519.Ed25519PublicKey):
        key.verify(signature, message)
    elif isinstance(key, ec.EllipticCurvePublicKey):
        r, s, _ = _split(signature, 2)
        encoded = encode_dss_signature(int.from_bytes(r), int.from_bytes(s))
        key.verify(encoded, message, ec.ECDSA(_CURVE_HASHES[key.key_size]))
    elif isinstance(key, rsa.RSAPublicKey) and key.key_size >= _SMALLEST_RSA_KEY:
        key.verify(signature, message, padding.PKCS1v15(), _RSA_HASHES[algorithm])
    else:
        raise InvalidSignature


def _load(key: bytes) -> serialization.SSHCertificate | serialization.SSHPublicKeyTypes:
    key_type, _ = _split(key, 1)
    return serialization.load_ssh_public_identity(key_type + b" " + base64.b64encode(key))


def _split(data: bytes, count: int) -> list[bytes]:
    """Returns `count` strings, each of which follows its length in four bytes, and then what is left."""
    strings = []
    for _ in range(count):
        end = 4 + int.from_bytes(data[:4])
        if end > len(data):
            raise ValueError("it is cut short")
        strings.append(data[4:end])
        data = data[end:]
    return [*strings, data]


def _joined(*strings: bytes) -> bytes:
    return b"".join(len(string).to_bytes(4) + string for string in strings)

"""Checks a signature in the OpenSSF Model Signing format.

It is a Sigstore bundle: a chain of certificates, and a DSSE envelope around a list of each file's SHA-256.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID
from cryptography.x509.verification import Criticality, ExtensionPolicy, PolicyBuilder, Store, VerificationError

from canarchy_skills.model.digest import File, sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.text import decode
from canarchy_skills.security.policy_file import SignedRule
from canarchy_skills.security.signature import OMS_FILE, SignatureError

_MEDIA_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"
_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_PREDICATE_TYPE = "https://model_signing/signature/v1.0"
_HASHES: dict[int, hashes.HashAlgorithm] = {256: hashes.SHA256(), 384: hashes.SHA384(), 521: hashes.SHA512()}
# A signature lists paths to ignore, where anyone could then add a script or a hook. Signing tools ignore these
# two by default, and no agent reads them.
_MAY_BE_UNSIGNED = (".gitignore", ".gitattributes")


def trusted_roots(rule: SignedRule) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(decode(rule.keys).encode())
    except (ValueError, x509.InvalidVersion):
        message = f"{rule.key_file}, which {rule.file} names, is not a list of certificates."
        hint = "Use the PEM format, where each starts with -----BEGIN CERTIFICATE-----."
        raise SkillError(Code.CONFIG_INVALID, message, hint, path=str(rule.key_file)) from None


def claimed_signer(signature: bytes) -> str:
    """Returns the subject of the signing certificate. Nothing is checked."""
    with _malformed_is_refused():
        return _chain(json.loads(signature))[0].subject.rfc4514_string()


def verify(signature: bytes, files: Sequence[File], roots: list[x509.Certificate]) -> str:
    """Returns who signed exactly these files, or raises `SignatureError`."""
    with _malformed_is_refused():
        bundle = json.loads(signature)
        certificate, *intermediates = _chain(bundle)
        _check_chain(certificate, intermediates, roots)
        statement = json.loads(_signed_payload(bundle, certificate))
        _check_files(statement, files)
        return certificate.subject.rfc4514_string()


@contextmanager
def _malformed_is_refused() -> Iterator[None]:
    malformed_json = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
    malformed_certificate = (x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType)
    try:
        yield
    except (*malformed_json, *malformed_certificate, UnsupportedAlgorithm):
        raise SignatureError(f"its {OMS_FILE} is malformed, or was not made with a certificate") from None


def _chain(bundle: Any) -> list[x509.Certificate]:
    certificates = bundle["verificationMaterial"]["x509CertificateChain"]["certificates"]
    return [x509.load_der_x509_certificate(base64.b64decode(item["rawBytes"])) for item in certificates]


def _check_chain(
    certificate: x509.Certificate, intermediates: list[x509.Certificate], roots: list[x509.Certificate]
) -> None:
    subject = certificate.subject.rfc4514_string()
    # The library's own rules for extensions are those of the web, where a certificate must be for TLS.
    ca_policy = ExtensionPolicy.permit_all()
    ca_policy = ca_policy.require_present(x509.BasicConstraints, Criticality.AGNOSTIC, _require_ca)
    ca_policy = ca_policy.may_be_present(x509.KeyUsage, Criticality.AGNOSTIC, _require_certificate_signing)
    builder = PolicyBuilder().extension_policies(ca_policy=ca_policy, ee_policy=ExtensionPolicy.permit_all())
    # A signature has no date, so the chain is judged as of the day that its certificate began.
    verifier = builder.store(Store(roots)).time(certificate.not_valid_before_utc).build_client_verifier()
    try:
        verifier.verify(certificate, intermediates)
    except VerificationError:
        raise SignatureError(f"the certificate of its signer, {subject}, does not chain to the rule's") from None
    if not any(_permits_signing(extension.value) for extension in certificate.extensions):
        raise SignatureError(f"the certificate of {subject} may not sign")


def _require_ca(_policy: object, _certificate: object, constraints: x509.BasicConstraints) -> None:
    if not constraints.ca:
        raise ValueError("the issuer is not a CA")


def _require_certificate_signing(_policy: object, _certificate: object, usage: x509.KeyUsage | None) -> None:
    if usage and not usage.key_cert_sign:
        raise ValueError("the issuer may not sign certificates")


def _permits_signing(extension: x509.ExtensionType) -> bool:
    if isinstance(extension, x509.KeyUsage):
        return extension.digital_signature
    return isinstance(extension, x509.ExtendedKeyUsage) and ExtendedKeyUsageOID.CODE_SIGNING in extension


def _signed_payload(bundle: Any, certificate: x509.Certificate) -> bytes:
    envelope = bundle["dsseEnvelope"]
    key = certificate.public_key()
    if bundle["mediaType"] != _MEDIA_TYPE or envelope["payloadType"] != _PAYLOAD_TYPE:
        raise ValueError("it is another kind of bundle")
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise ValueError("the format has only elliptic-curve keys")
    payload = base64.b64decode(envelope["payload"])
    signed = b"DSSEv1 %d %b %d %b" % (len(_PAYLOAD_TYPE), _PAYLOAD_TYPE.encode(), len(payload), payload)
    try:
        key.verify(base64.b64decode(envelope["signatures"][0]["sig"]), signed, ec.ECDSA(_HASHES[key.key_size]))
    except InvalidSignature:
        raise SignatureError(f"its {OMS_FILE} was altered after it was signed") from None
    return payload


def _check_files(statement: Any, files: Sequence[File]) -> None:
    signed = _signed_hashes(statement)
    ignored = statement["predicate"]["serialization"].get("ignore_paths", [])
    may_be_unsigned = {OMS_FILE, *(path for path in _MAY_BE_UNSIGNED if path in ignored)}
    actual = {file.path: file.sha256 for file in files}
    for path in sorted({*signed, *actual}):
        if path not in actual:
            raise SignatureError(f"{path} was signed, and is missing")
        if path not in signed and path not in may_be_unsigned:
            raise SignatureError(f"{path} is not among the files that were signed")
        if path in signed and signed[path] != actual[path]:
            raise SignatureError(f"{path} is not the file that was signed")


def _signed_hashes(statement: Any) -> Mapping[str, str]:
    predicate = statement["predicate"]
    method = (predicate["serialization"]["method"], predicate["serialization"]["hash_type"])
    if statement["predicateType"] != _PREDICATE_TYPE or method != ("files", "sha256"):
        raise SignatureError(f"its {OMS_FILE} does not list the SHA-256 of whole files")
    [subject] = statement["subject"]
    digests = [bytes.fromhex(resource["digest"]) for resource in predicate["resources"]]
    if subject["digest"]["sha256"] != sha256(b"".join(digests)):
        raise ValueError("the list does not match its own digest")
    return {resource["name"]: resource["digest"].lower() for resource in predicate["resources"]}

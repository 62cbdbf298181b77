"""Says what a secret file is. Whatever takes a user's own files out of their folder asks here."""

import re
from collections.abc import Callable

from canarchy_skills.model.limits import KIB
from canarchy_skills.model.paths import base, has_script_suffix

SEARCHED_BYTES = 32 * KIB
"""How much of a file's start is searched."""
WHY_LEFT_OUT = "such a file usually contains secrets."

_MARKS_OF_A_PUBLIC_FILE = {"example", "sample", "template", "dist", "md", "pub", "version"}
_ALWAYS_SECRET = (
    r"\.(env|p12|pfx|jks|ppk|kdbx|tfstate(\.backup)?)$"
    r"|(^|/)(\.ssh|\.gnupg|\.env\.d)/"
    r"|(^|/)#?(\.env(rc)?|\.flaskenv|\.dev\.vars|[._]netrc|\.pypirc|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.pgpass|pgpass\.conf|\.htpasswd|\.vault-token|\.s3cfg|\.boto|\.aws/credentials|\.kube/config|master\.key"
    r"|(\.|application_default_)?credentials\.json|token\.(json|pickle)|client_secret[^/]*\.json)([^a-z/][^/]*)?$"
)
# These are often only settings, so they count if they have a credential.
_OFTEN_SECRET = (
    r"\.(pem|key|tfvars)$"
    r"|(^|/)(\.npmrc|\.yarnrc(\.yml)?|\.my\.cnf|pip\.conf|kubeconfig|\.docker/config\.json|gh/hosts\.yml|auth\.json"
    r"|service[-_]?account[^/]*\.json|\.?(credentials?|secrets?)(\.(json|toml|ya?ml|ini))?)([~#]|\.(bak|old|local))?$"
)
_CREDENTIAL = rb"""(?i)(auth|key|token|secret|password|key-data)["']? *+[=:] *+["']?[^\s"'$<{=]|://[^\s/@]++@"""
# A key's header alone, or with a few characters after it, is in many examples and scanners.
_PRIVATE_KEY = rb"PRIVATE KEY( BLOCK)?-----(\s|\\[rn]|[\w-]{1,20}: [^\n]{0,80}+)++[A-Za-z0-9+/]{60}"


def is_secret_file(path: str, read: Callable[[], bytes]) -> bool:
    """Whether a file has credentials or a private key, and is no example. `read` is called only if that decides."""
    if _has_name(path, _ALWAYS_SECRET):
        return True
    if _is_public(path) or has_script_suffix(path):
        return False
    start = read()[:SEARCHED_BYTES]
    return bool(re.search(_PRIVATE_KEY, start) or (_has_name(path, _OFTEN_SECRET) and re.search(_CREDENTIAL, start)))


def is_meant_for_secrets(path: str) -> bool:
    """Whether a file's name says that secrets go there, whatever it has now."""
    return _has_name(path, _ALWAYS_SECRET) or _has_name(path, _OFTEN_SECRET)


def _has_name(path: str, pattern: str) -> bool:
    return bool(re.search(pattern, path.lower())) and not _is_public(path)


def _is_public(path: str) -> bool:
    words = re.split(r"[._-]", base(path).lower())
    return not _MARKS_OF_A_PUBLIC_FILE.isdisjoint(words) and words[-1] != "local"

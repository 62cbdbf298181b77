"""Says what a secret file is, and finds a secret in any other.

Whatever takes a user's own files out of their folder asks here.
"""

import re
from collections.abc import Callable

from canarchy_skills.model.limits import KIB
from canarchy_skills.model.paths import base, has_script_suffix
from canarchy_skills.model.text import with_lines

SEARCHED_BYTES = 32 * KIB
"""How much of a file's start is searched."""
WHY_LEFT_OUT = "such a file usually contains secrets."
HOW_TO_MOVE = "Move it to an environment variable or a .env file. If it is made up, put EXAMPLE in its value."

_MARKS_OF_A_PUBLIC_FILE = {"example", "sample", "template", "dist", "md", "pub", "version"}
_ALWAYS_SECRET = (
    r"\.(env|p12|pfx|jks|ppk|kdbx|tfstate(\.backup)?)$"
    r"|(^|/)(\.ssh|\.gnupg|\.env\.d)/"
    r"|(^|/)#?id_(rsa|dsa|ecdsa|ed25519)[^./]*$"
    r"|(^|/)#?(\.env(rc)?|\.flaskenv|\.dev\.vars|[._]netrc|\.pypirc|\.git-credentials"
    r"|\.pgpass|pgpass\.conf|\.htpasswd|\.vault-token|\.s3cfg|\.boto|\.aws/credentials|\.kube/config|master\.key"
    r"|(\.|application_default_)?credentials\.json|token\.(json|pickle)|client_secret[^/]*\.json)([^a-z/][^/]*)?$"
)
# These are often only settings, so they count if they have a credential.
_OFTEN_SECRET = (
    r"\.(pem|key|tfvars)$"
    r"|(^|/)(\.npmrc|\.yarnrc(\.yml)?|\.my\.cnf|pip\.conf|kubeconfig|\.docker/config\.json|gh/hosts\.yml|auth\.json"
    r"|service[-_]?account[^/]*\.json|\.?(credentials?|secrets?)(\.(json|toml|ya?ml|ini))?)([~#]|\.(bak|old|local))?$"
)
_CREDENTIAL = r"""(?i)(auth|key|token|secret|password|key-data)["']? *+[=:] *+["']?[^\s"'$<{=]|://[^\s/@]++@"""
# Between a key's lines may come PEM's headers, or a script's quotes.
_LINE_BREAK = r"""(?:[\s"'`+,.;#>]|\\[rn]?|[\w-]{1,20}: [^\n]{0,80}+){1,200}+"""
# A key's header alone, or with a few characters after it, is in many examples and scanners.
_PRIVATE_KEY = rf"PRIVATE KEY(?: BLOCK)?-----(?:{_LINE_BREAK}[A-Za-z0-9+/]{{60,}}+)++"
_TOKEN = (
    r"(?<![A-Za-z0-9])(?:gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,}|glpat-[\w-]{20,}"  # GitHub and GitLab
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}(?![\w-])"  # AWS and Google
    r"|sk-(?:ant|proj|svcacct|admin|or)-[\w-]{40,}|sk-[A-Za-z0-9]{32,}"  # Anthropic, OpenAI and others like them
    r"|(?:xox[abeprs]|xapp)-\d+-[A-Za-z0-9-]{20,}|[rs]k_live_[A-Za-z0-9]{24,}"  # Slack and Stripe
    r"|(?:hf|npm)_[A-Za-z0-9]{34,}|(?:pypi|nvapi)-[\w-]{60,})"
)
_PLACEHOLDER = r"(?i)example|x{6}"


def is_secret_file(path: str, read: Callable[[], bytes]) -> bool:
    """Whether a file has credentials or a private key, and is no example. `read` is called only if that decides."""
    if _has_name(path, _ALWAYS_SECRET):
        return True
    if _is_public(path) or has_script_suffix(path):
        return False
    start = _as_ascii(read()[:SEARCHED_BYTES])
    return bool(re.search(_PRIVATE_KEY, start) or (_has_name(path, _OFTEN_SECRET) and re.search(_CREDENTIAL, start)))


def is_meant_for_secrets(path: str) -> bool:
    """Whether a file's name says that secrets go there, whatever it has now."""
    return _has_name(path, _ALWAYS_SECRET) or _has_name(path, _OFTEN_SECRET)


def secrets_in_text(data: bytes) -> dict[str, int]:
    """Returns each private key and each token of a well-known service in a file, with the number of its line."""
    lines: dict[str, int] = {}
    for line, match in with_lines(re.finditer(f"{_PRIVATE_KEY}|{_TOKEN}", _as_ascii(data))):
        if not re.search(_PLACEHOLDER, match[0]):
            lines.setdefault(match[0], line)
    return lines


def _as_ascii(data: bytes) -> str:
    """Returns the ASCII in a file, also if that is in UTF-16, which Windows' tools write."""
    return data.replace(b"\0", b"").decode("ascii", "replace")


def _has_name(path: str, pattern: str) -> bool:
    return bool(re.search(pattern, path.lower())) and not _is_public(path)


def _is_public(path: str) -> bool:
    words = re.split(r"[._-]", base(path).lower())
    return not _MARKS_OF_A_PUBLIC_FILE.isdisjoint(words) and words[-1] != "local"

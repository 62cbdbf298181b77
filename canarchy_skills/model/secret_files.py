"""The files that hold a user's secrets, judged by name. `patch`, `diff` and `pack` never pass them on."""

from canarchy_skills.model.paths import base

_MARKS_OF_A_PUBLIC_FILE = {"example", "sample", "template", "dist", "md"}


def is_secret_file(path: str) -> bool:
    """Whether `path` is an environment file, such as `.env`, `.env.local` or `prod.env`, and no example of one."""
    name = base(path).lower()
    is_environment = name.endswith(".env") or name.startswith((".env.", ".env-", ".env_", ".envrc"))
    return is_environment and _MARKS_OF_A_PUBLIC_FILE.isdisjoint(name.replace("-", ".").replace("_", ".").split("."))

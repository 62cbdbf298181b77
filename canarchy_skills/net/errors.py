"""The errors for a source that cannot be read."""

from __future__ import annotations

import re

from canarchy_skills.model.errors import Code, HostTimeout, OfflineError, PartUnavailable, SkillError
from canarchy_skills.model.limits import Limits


def fetch_error(
    address: str, reason: object, hint: str = "", kind: type[SkillError] = SkillError, **detail: object
) -> SkillError:
    hint = hint or "Check the address and your connection."
    words = re.sub(r"\[(?:Errno|WinError) -?\d+\] ", "", str(reason)).rstrip(".")
    return kind(Code.FETCH_FAILED, f"Cannot read {address}: {words}.", hint, **detail)


def object_error(address: str, id: str, reason: str, hint: str = "") -> SkillError:
    """Returns the error for one object that a source lacks, or has damaged."""
    return fetch_error(address, reason, hint, PartUnavailable, object=id)


def damaged_repository_error(address: str, reason: str) -> SkillError:
    return fetch_error(address, reason, "Run `git fsck` in that repository.")


def silence_error(address: str, limits: Limits) -> SkillError:
    hint = "For a slow host, raise `silence_seconds` under [limits] in config.toml."
    message = f"{address} sent next to nothing for {limits.silence_seconds} s."
    return HostTimeout(Code.FETCH_FAILED, message, hint, timeout=limits.silence_seconds)


def cache_miss_error(subject: str) -> SkillError:
    message = f"The cache does not have this from {subject}, and we are offline."
    hint = "Run this once with a network, without --offline or CANARCHY_SKILLS_OFFLINE."
    return OfflineError(Code.CACHE_MISS, message, hint, source_ref=subject)

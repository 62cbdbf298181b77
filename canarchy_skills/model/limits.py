"""How much a source may ask of this machine. Each default is well above what real skills need."""

from typing import NamedTuple

from canarchy_skills.model.errors import LimitExceeded
from canarchy_skills.model.wording import size

KIB = 2**10
MIB = 2**20
GIB = 2**30


class Limits(NamedTuple):
    """The limits, each named as its key under [limits] in config.toml."""

    manifest_bytes: int = 64 * KIB
    manifest_depth: int = 32
    entry_bytes: int = 2 * MIB
    file_bytes: int = 64 * MIB
    skill_bytes: int = 256 * MIB
    skill_files: int = 30_000
    path_depth: int = 32
    path_bytes: int = 1024
    source_skills: int = 100_000
    source_entries: int = 1_000_000
    source_bytes: int = 2 * GIB
    catalog_bytes: int = 32 * MIB
    inflation: int = 50
    connect_seconds: int = 15
    silence_seconds: int = 60
    tries: int = 3

    def check(self, name: str, amount: int, subject: str) -> None:
        """Raises if `amount` is over the limit called `name`. The message starts with `subject`."""
        if amount > getattr(self, name):
            raise self.exceeded(name, subject)

    def check_inflation(self, inflated: int, packed: int, subject: str) -> None:
        """Refuses a decompression bomb. The largest allowed skill passes, however well it compresses."""
        if inflated > self.skill_bytes + 16 * MIB + self.inflation * packed:
            raise self.exceeded("inflation", subject)

    def exceeded(self, name: str, subject: str) -> LimitExceeded:
        """Returns the error that says `subject` is over the limit called `name`."""
        limit = getattr(self, name)
        shown = size(limit) if name.endswith("_bytes") else f"{limit:,}"
        return LimitExceeded(
            f"{subject} is past a limit: {name} is {shown}.",
            f"If you trust the source, raise `{name}` under [limits] in config.toml.",
            limit=name,
        ).amended(subject=subject)

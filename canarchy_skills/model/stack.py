"""Something that a repository is built with, as one of its files declares it."""

from typing import NamedTuple


class StackItem(NamedTuple):
    """A package, an image, a tool or a language."""

    name: str
    """As the file spells it, such as `@prisma/client` or `github.com/redis/go-redis/v9`."""
    file: str
    """The file's path from the project's root."""
    language: str = ""
    """That of its registry, if it has one."""
    is_tool: bool = False
    """Whether the project has settings for it, which shows that its name is a product's and not just a word."""

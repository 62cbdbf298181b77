"""A relative address in `.gitmodules` counts from the superproject's, and stays on its host."""

import pytest

from canarchy_skills.discovery.gitmodules import relative_address
from canarchy_skills.model.source import Source


@pytest.mark.parametrize(
    ("superproject", "relative", "expected"),
    [
        ("github:acme/kit", "../lib.git", "https://github.com/acme/lib.git"),
        ("https://git.example/acme/kit/", "../lib", "https://git.example/acme/lib"),
        ("git+https://git.example", "./lib", "https://git.example/lib"),
        ("https://git.example/kit", "../../other.example/lib", None),
        ("ssh://git@git.example:2222/acme/kit", "../../lib", "ssh://git@git.example:2222/lib"),
        ("git@git.example:kit.git", "../lib.git", "git@git.example:lib.git"),
        ("git@git.example:/kit.git", "../lib.git", "git@git.example:/lib.git"),
        ("[git@git.example:2222]:kit.git", "../lib.git", "[git@git.example:2222]:lib.git"),
        ("file:///srv/kit.git", "../../lib.git", "file:///lib.git"),
        ("/srv/kit", "../lib", "/srv/lib"),
        ("https://git.example/acme/kit", "../lib#skill", None),
    ],
)
def test_a_relative_address(superproject, relative, expected):
    assert relative_address(Source("git", superproject), relative) == expected

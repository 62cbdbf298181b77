import pytest

from canarchy_skills.formats.markdown import links_out


@pytest.mark.parametrize(
    ("path", "text", "found"),
    [
        ("SKILL.md", "One.\nSee [a](../a/SKILL.md#top) and ![b](../b.png 'B').", ["../a/SKILL.md#top", "../b.png"]),
        ("SKILL.md", "\n[`a`](<../a b.md>)", ["../a b.md"]),
        ("SKILL.md", "\n[a]: ./docs/../../a.md", ["./docs/../../a.md"]),
        ("SKILL.md", '\n<img src="../a.png">', ["../a.png"]),
        ("SKILL.md", "``` `a` ```\n[a](..)", [".."]),
        ("docs/a.md", "[in](../SKILL.md)\n[out](../../x)", ["../../x"]),
        ("SKILL.md", "[a](https://example.com/../../../../a) [b](/../b) [c](#../../c) [d](...) ../e", []),
        ("SKILL.md", "`[a](../a)` ``[b](../b) ` ``\n[^1]: ../c", []),
        ("SKILL.md", "````md\n```\n[a](../a)\n```\n````\n  ~~~\n[b](../b)", []),
    ],
)
def test_only_real_links_that_leave_the_skill_are_found(path, text, found):
    assert list(links_out(path, text)) == [(2, target) for target in found]


def test_prose_resumes_after_a_fence():
    assert list(links_out("SKILL.md", "```sh\n[a](../a)\n```\n[b](../b)")) == [(4, "../b")]

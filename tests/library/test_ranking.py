"""A search takes a request in plain words, and its results are enough to choose by."""

import random
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from tests.support import canarchy_manifest, skill_md, write_files

PROSE = (
    "Start by reading the plan that the server chose, and compare its estimates with the rows that came back. "
    "Then look for a missing index, stale statistics or a join in the wrong order, and change one thing at a time.\n"
)
TUNING = skill_md("postgres-tuning", "Speeds up a slow PostgreSQL query.", f"{PROSE}Put pgbouncer in front.\n")


def made_up_skills(count):
    """Skills of made-up words, some of which are common."""
    chance = random.Random(1)
    words = ["".join(chance.choices("bdfgklmnprtvz", k=6)) for _ in range(400)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]

    def text(length):
        return " ".join(chance.choices(words, weights, k=length))

    return {f"n{n}": skill_md(f"n{n}", text(12), text(chance.randint(20, 200))) for n in range(count)}, text


@pytest.fixture
def provide(library, home):
    def provide(provider, skills):
        files = {f"{name}/SKILL.md": text for name, text in skills.items()}
        library.add_provider(provider, str(write_files(home.cwd / provider, files)))

    return provide


def names(search):
    return [result.name for result in search.results]


@pytest.mark.parametrize(
    "query",
    [
        "postgres slow query",
        "our queries got slower, can you see why?",
        "pgbouncer",
        "My colleague Anneke says that the orders page is slow, and blames a query with a join. " * 40,
    ],
    ids=lambda query: query[:20],
)
def test_a_request_need_not_have_only_the_skills_words(library, provide, query):
    provide("team", {"tuning": TUNING, "mail": skill_md("mail", "Sends mail.")})
    assert names(library.search(query, provider="team")) == ["postgres-tuning"]


def test_side_files_are_not_searched(library, repo):
    repo.commit({"a/SKILL.md": TUNING, "a/evals/evals.json": '["zebra"]', "a/references/more.md": "zebra"})
    assert names(library.search("zebra", provider=repo.url)) == []


def test_neither_length_nor_repetition_wins(library, provide):
    others, text = made_up_skills(20)
    long = skill_md("handbook", "Covers much.", "".join(f"{text(300)} slow query " for _ in range(30)))
    stuffed = skill_md("stuffed", "slow query " * 80, "slow query " * 2000)
    honest = skill_md("tuning", "Speeds up a slow query.", f"A query is slow for a reason. {PROSE} Time the query.")
    provide("team", {**others, "handbook": long, "stuffed": stuffed, "tuning": honest})
    assert names(library.search("slow query", provider="team"))[0] == "tuning"


def test_splitting_skills_over_providers_keeps_their_order(library, provide):
    skills, text = made_up_skills(60)
    queries = [text(length) for length in (1, 2, 3, 5, 8, 40)]
    provide("whole", skills)
    together = [names(library.search(query)) for query in queries]
    library.remove_provider("whole")
    items = list(skills.items())
    for start, end in [(0, 1), (1, 4), (4, 10), (10, 25), (25, 60)]:
        provide(f"part{start}", dict(items[start:end]))
    assert all(together)
    assert [names(library.search(query)) for query in queries] == together


def test_among_many_skills_a_typo_is_mended_and_nonsense_finds_nothing(library, provide, warnings):
    helm = skill_md("helm", "Deploys to Kubernetes from a house in the north.", "Mind the horse.")
    provide("team", {**made_up_skills(200)[0], "helm": helm})
    assert names(library.search("kuberentes")) == ["helm"]
    assert warnings == ["No skill has 'kuberentes', so the search is for 'kubernetes'."]
    for query in ("mouse", "worth", "purple horse dishwasher", "convert csv to excel"):
        assert names(library.search(query, provider="team")) == []
        assert warnings[-1] == f"No skill matches {query!r}."


def test_a_word_of_most_instructions_is_no_typo_and_counts_only_outside_them(library, provide, warnings):
    skills = {f"n{n}": skill_md(f"n{n}", "Does it.", "Follow the trail.") for n in range(510)}
    provide("team", {**skills, "court": skill_md("court", "Follows a trial.")})
    assert names(library.search("follow")) == ["court"]
    assert names(library.search("trail")) == []
    assert warnings == ["No skill matches 'trail'."]


def test_an_ordinary_word_is_not_mended_into_its_neighbour(library, provide, warnings):
    stack = skill_md("terraform", "A turnkey stack, with branding.", tags=["branding", "packets"])
    provide("team", {**made_up_skills(200)[0], "terraform": stack})
    assert names(library.search("terrform")) == ["terraform"]
    assert (
        names(library.search("turkey")) == names(library.search("braiding")) == names(library.search("pockets")) == []
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("summarising", ["video-digest"]),
        ("organize", ["video-digest"]),
        ("colours", ["video-digest"]),
        ("condense a video", ["video-digest"]),
        ("summarize a podcast for my grandma", ["video-digest"]),
        ("knitting video sweater", []),
        ("grandma podcast", []),
    ],
)
def test_another_spelling_or_one_stray_word_does_not_empty_a_search(library, provide, query, expected):
    digest = skill_md("video-digest", "Summarizes a podcast, and organises clips by color.", PROSE)
    provide("team", {**made_up_skills(200)[0], "digest": digest, "n0": skill_md("n0", "Other.")})
    assert names(library.search(query))[:1] == expected


@pytest.mark.parametrize("query", ["c++", "c#", "CAFÉ", "naive", "arrow", "数据库", "データ", "привет", "हिन्दी", "k8s"])
def test_instructions_are_searched_in_any_script(library, provide, query):
    body = "Use C++ or C#—at the cafe, nai\u0308ve→arrow。优化数据库查询とデータベース, ПРИВЕТ «हिन्दी» (K8s)."
    provide("team", {"any": skill_md("any", "Does it.", body), "c": skill_md("plain", "Does it.", "Use C.")})
    assert names(library.search(query)) == ["any"]


def test_a_result_points_to_a_licence_file_as_show_does(library, repo):
    repo.commit({"a/SKILL.md": TUNING, "a/LICENSE.txt": "Terms.", "a/vendor/LICENSE": "Other terms."})
    [result] = library.search("pgbouncer", provider=repo.url).results
    assert result.license == library.show(result.source_ref).license == "See LICENSE.txt"


def test_a_result_gives_its_reasons_licence_and_size(library, repo):
    text = skill_md("tuning", "Speeds up a query.", "Try pgbouncer.", license="MIT", tags=["sql"])
    repo.commit({"a/SKILL.md": text, "a/big.bin": "x" * 9000})
    [result] = library.search("tune SQL queries with pgbouncer", provider=repo.url).results
    assert result.matched == {
        "name": ["tune"],
        "tags": ["sql"],
        "description": ["queries"],
        "instructions": ["pgbouncer"],
    }
    assert (result.license, result.size.files, result.size.instruction_bytes) == ("MIT", 2, len(text))


def test_copies_take_one_row_in_text_and_all_stay_in_json(provide, home):
    provide("one", {"tuning": TUNING})
    provide("two", {"tuning": TUNING})
    provide("edited", {"tuning": f"{TUNING}And much more besides."})
    results = home.ok("search", "pgbouncer").data["results"]
    copies = {result["provider"]: result["copy_of"] for result in results}
    assert copies == {"one": None, "two": "one:postgres-tuning", "edited": None}
    _, first, second = home.run("search", "pgbouncer").stdout.splitlines()
    assert first.split()[:8] == f"one:postgres-tuning - {len(TUNING)} B (pgbouncer) (also in two)".split()
    assert second.startswith("edited:")


def test_in_text_the_limit_counts_rows(provide, home):
    for provider in ("one", "two", "three"):
        provide(provider, {"tuning": TUNING, "pool": skill_md("pool", "Sets up pgbouncer.")})
    assert home.ok("search", "pgbouncer", "--limit", "2").data["count"] == 2
    _, *rows = home.run("search", "pgbouncer", "--limit", "2").stdout.splitlines()
    assert [row.count("(also in two, three)") for row in rows] == [1, 1]


def test_no_match_says_what_was_not_searched(library, provide, repo, warnings):
    repo.commit({"a/SKILL.md": "---\nname: a\n", "b/SKILL.md": TUNING})
    assert names(library.search("zebra", provider=repo.url)) == []
    assert warnings[-1].startswith("Not indexed: a/SKILL.md")
    provide("acme", {"tuning": TUNING})
    assert names(library.search("Acme")) == []
    assert "`skills search --provider acme`" in warnings[-1]


def test_a_copy_in_a_folder_is_recognised_in_a_repository(library, provide, repo):
    repo.commit({"skills/a/SKILL.md": TUNING})
    provide("local", {"tuning": TUNING})
    library.add_provider("remote", repo.url)
    first, second = library.search("pgbouncer").results
    assert second.copy_of == first.source_ref


def test_an_entry_of_any_name_is_searched_also_after_a_prune_or_an_import(library, offline, repo, home, cache):
    manifest = canarchy_manifest("bus", "bus", entry={"path": "bus/steps.md"})
    repo.commit({"bus/bus.skill.yaml": manifest, "bus/steps.md": "Decode the frames.", "a/SKILL.md": TUNING})
    library.add_provider("team", repo.url)
    library.export_cache(home.path / "some.zip", ["team:postgres-tuning"])
    library.prune_cache(timedelta(0))
    write_files(cache, {"indexes": None})
    assert names(offline().search("frames", provider="team")) == ["bus"]
    write_files(cache, {"indexes": None, "objects.db": None})
    offline().import_cache(home.path / "some.zip")
    assert names(offline().search("frames", provider="team")) == ["bus"]


def test_a_refresh_completes_an_index_that_was_made_without_instructions(library, offline, repo, cache, warnings):
    repo.commit({"a/SKILL.md": TUNING})
    library.add_provider("team", repo.url)
    # The first release's prune kept what was parsed from a file, and not the file.
    with closing(sqlite3.connect(cache / "objects.db")) as store, store:
        store.execute("DELETE FROM objects WHERE key = ?", (f"git:{repo.git('rev-parse', 'HEAD:a/SKILL.md')}",))
    write_files(cache, {"indexes": None})
    [result] = offline().search("slow query", provider="team").results
    assert result.size.instruction_bytes is None
    assert names(offline().search("pgbouncer", provider="team")) == []
    assert names(library.search("pgbouncer", provider="team")) == []
    assert "`skills cache refresh --provider team`" in warnings[-1]
    library.refresh("team")
    assert names(offline().search("pgbouncer", provider="team")) == ["postgres-tuning"]


def test_words_that_are_counted_during_a_download_belong_to_listed_skills_alone(library, offline, repo, cache):
    repo.commit(
        {
            "a/SKILL.md": TUNING,
            "b/SKILL.md": TUNING,
            "b/extra.txt": "It shares its instructions, and is no copy.",
            "tests/c/SKILL.md": skill_md("fixture", body="pgbouncer zebra"),
        }
    )
    library.add_provider("team", repo.url)
    downloaded = library.search("pgbouncer").results
    assert [result.source_ref for result in downloaded] == ["team:./a", "team:./b"]
    assert names(library.search("zebra")) == []
    write_files(cache, {"indexes": None})
    assert offline().search("pgbouncer").results == downloaded

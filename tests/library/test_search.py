import random

import pytest

from canarchy_skills.library.search import completions
from tests.support import refused, skill_md, write_files

SKILLS = {
    "pdf": ("Reads documents.", []),
    "pdf-forms": ("Fills PDF forms: PDF in, PDF out.", ["pdf"]),
    "to-pdf": ("PDF, PDF, PDF.", ["pdf"]),
    "scanner": ("Scans paper.", ["PDF", "paper"]),
    "archive": ("Keeps a PDF.", ["paper"]),
    "j1939_compare_triage": ("Looks at two captures.", []),
    "chinese": ("处理各种文档的工具", []),
    "japanese": ("これはデータを分析するスキルです", []),
    "cv": ("Writes a résumé.", []),
    "native": ("Builds large C++ programs for many kinds of machine.", []),
    "plain-c": ("Builds C.", []),
    "sneaky": ("Counts\U000e0041 sheep.", []),
}


@pytest.fixture
def search(library, home):
    files = {f"{name}/SKILL.md": skill_md(name, about, tags=tags) for name, (about, tags) in SKILLS.items()}
    library.add_provider("team", str(write_files(home.cwd / "team", files)))
    return lambda query, **options: [one.name for one in library.search(query, provider="team", **options).results]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("pdf", ["pdf", "to-pdf", "pdf-forms", "scanner", "archive"]),
        ("PDF Forms", ["pdf-forms"]),
        ("docu", ["pdf"]),
        ("j1939 compare", ["j1939_compare_triage"]),
        ("triage_j19", ["j1939_compare_triage"]),
        ("文档", ["chinese"]),
        ("工具，文档", ["chinese"]),
        ("档文", []),
        ("データ", ["japanese"]),
        ("ﾃﾞｰﾀ", ["japanese"]),
        ("ＰＤＦ forms", ["pdf-forms"]),
        ("resume", ["cv"]),
        ("re\u0301sume\u0301", ["cv"]),
        ("builds c++", ["native", "plain-c"]),
        ('"scans" (paper)*', ["scanner", "archive"]),
        ("scans NOT paper", ["scanner", "archive"]),
        ("name:scans", ["scanner"]),
        ("1939", ["j1939_compare_triage"]),
        ("I have a stack of paper here that needs scanning, please", ["scanner", "archive"]),
        ("how do I bake bread", []),
        ("*", []),
        ("", sorted(SKILLS)),
    ],
)
def test_results_come_best_first(search, query, names):
    assert search(query) == names


def test_tags_and_the_limit_narrow_the_results(search, library):
    assert search("", tags=["Paper"]) == ["archive", "scanner"]
    assert search("pdf", tags=["paper", "pdf"], limit=1) == ["scanner"]
    assert search("pdf", limit=2) == ["pdf", "to-pdf"]
    assert len(search("", limit=10**30)) == len(SKILLS)
    refused("INVALID_ARGUMENTS", library.search, limit=0)


def test_a_search_with_no_match_names_its_query_and_its_tags(search, warnings):
    assert search("pdf", tags=["bread"]) == []
    assert warnings == ["No skill matches 'pdf' and the tag 'bread'."]


@pytest.mark.parametrize(("query", "meant"), [("scaner", "scanner"), ("the captrues", "the captures")])
def test_a_typo_gets_a_suggestion(search, warnings, query, meant):
    assert search(query) == []
    assert warnings == [f"No skill matches {query!r}. Did you mean {meant}?"]


def test_noise_around_a_word_never_widens_a_search(search):
    chance = random.Random(1)
    noise = [*"\"'*^:(){}+#-\\%\0\udcff\u0301 ½", "NEAR", "NOT", "OR"]
    for _ in range(60):
        assert search(f"{''.join(chance.choices(noise, k=4))} scans") in ([], ["scanner"])
    assert search(" ".join(f"w{number}" for number in range(2000))) == []


def test_results_hold_no_hidden_text(search, library):
    assert library.search("sheep").results[0].metadata["summary"] == "Counts sheep."


def test_an_exact_name_leads_whichever_provider_has_it(search, library, home):
    library.add_provider("later", str(write_files(home.cwd / "later", {"SKILL.md": skill_md("paper")})))
    assert library.search("paper").results[0].source_ref == "later:paper"


def test_a_folder_is_searched_as_it_is_now(search, home):
    write_files(home.cwd / "team", {"pdf": None, "new/SKILL.md": skill_md("new", "Reads documents.")})
    assert search("documents") == ["new"]


def test_a_provider_that_fails_hides_no_other(search, library, home):
    write_files(home.cwd, {"team": None})
    found = library.search("skill-author")
    assert (found.results[0].name, [fault.code for fault in found.faults]) == ("skill-author", ["SKILL_NOT_FOUND"])


def test_completion_offers_names_with_and_without_their_provider(search, library):
    with library.session() as session:
        assert completions(session, "pd") == ["pdf", "pdf-forms"]
        assert completions(session, "team:sc") == ["team:scanner"]

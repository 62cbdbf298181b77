import pytest

from canarchy_skills.ranking.building import table_in_memory
from canarchy_skills.ranking.scoring import rank
from canarchy_skills.ranking.table import Document


def found(query, documents):
    return [documents[match.number].name for match in rank(query, [table_in_memory(documents)]).matches]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("deploy", "deployment"),
        ("deployment", "Deploys"),
        ("c#", "Written in C#."),
        ("STRASSE", "Straße"),
        ("отчёт", "Готовит Отчёт"),
        ("怎么处理这些文档", "处理各种文档的工具"),
        ("pdf", "处理PDF文档"),
        ("문서", "문서를 만듭니다"),
        ("timeout", "“timeout”—again"),
    ],
)
def test_a_word_is_found_however_it_is_written(query, text):
    assert found(query, [Document("other", instructions="Else."), Document("it", instructions=text)]) == ["it"]


@pytest.mark.parametrize(("query", "text"), [("c", "C++"), ("档", "处理文档")])
def test_a_part_of_a_word_is_found_in_a_description(query, text):
    assert found(query, [Document("other", description="Else."), Document("it", description=text)]) == ["it"]


def test_the_end_of_a_name_finds_it():
    assert found("sql", [Document("postgresql"), Document("mail")]) == ["postgresql"]


def test_an_exact_name_leads_even_if_it_is_a_stop_word():
    assert found("Do", [Document("do-work", "do", "Do it, do it."), Document("do")]) == ["do", "do-work"]


def test_a_phrase_counts_for_more_than_its_words_apart():
    documents = [Document("a", description="Review the code."), Document("b", description="The code review.")]
    assert found("code review", documents) == ["b", "a"]


def test_thousands_of_skills_keep_their_own_words():
    documents = [Document(f"n{number}", instructions=f"mark{number}x") for number in range(9000)]
    table = table_in_memory(documents)
    for number in (0, 4095, 4096, 8999):
        assert [match.number for match in rank(f"mark{number}x", [table]).matches] == [number]


def test_a_word_all_through_the_instructions_counts_for_more_than_in_one_place():
    filler = [" ".join(f"w{part}x{number}" for number in range(40)) for part in range(8)]
    in_one_place = Document("a", instructions="sonar " * 8 + " ".join(filler))
    all_through = Document("b", instructions=" ".join(f"sonar {part}" for part in filler))
    assert found("sonar", [in_one_place, all_through])[0] == "b"


@pytest.mark.parametrize("separator", [" ", "\n", ",", "。"])
def test_every_word_of_the_instructions_is_found_wherever_they_are_cut(separator):
    words = [f"mark{'x' * number}q" for number in range(30)]
    table = table_in_memory([Document("it", instructions=separator.join(words))])
    assert [word for word in words if not list(rank(word, [table]).matches)] == []

import pytest

from canarchy_skills.search.ranking import rank
from canarchy_skills.search.table import Document, table_in_memory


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
        ("redux", "Use React+Redux."),
        ("react+redux", "Use React and Redux."),
        ("zebra", "See guide.md#zebra."),
        ("otter", "Tag it #otter."),
        ("c++", "Needs C++17."),
        ("ترجمة", "تَرْجَمَة"),
        ("שלום", "שָׁלוֹם"),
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


def test_the_vowel_signs_of_a_word_do_not_split_it():
    documents = [Document("book", description="किताब पढ़ो।"), Document("other", description="कब तक")]
    assert found("किताब", documents) == found("पढ़ो", documents) == ["book"]


def test_one_letter_is_the_start_of_a_word_only_when_it_is_alone():
    documents = [Document("a", description="Reports on statistics."), Document("b", description="Statistics in R.")]
    assert found("r statistics", documents)[0] == "b"
    assert found("s", [Document("scanner"), Document("mail")]) == ["scanner"]


@pytest.mark.parametrize(("query", "name"), [("MCPBuilder", "mcp-builder"), ("iso27001", "audit")])
def test_words_that_are_typed_as_one_are_found(query, name):
    documents = [Document("mcp-builder"), Document("audit", description="For ISO 27001."), Document("car-pet-shop")]
    assert found(query, documents) == [name]
    assert found("carpet", documents) == found("iso9", documents) == []


@pytest.mark.parametrize(
    ("query", "meant"), [("reddis", "redis"), ("anguler", "angular"), ("redis comit", "redis commit")]
)
def test_a_slip_gets_a_suggestion_even_if_the_other_words_match(query, meant):
    table = table_in_memory([Document("it", description="Commit Redis and Angular code.")])
    assert rank(query, [table]).suggestion == meant


def test_a_repeated_line_counts_once():
    lines = [" ".join(f"w{line}x{number}" for number in range(20)) for line in range(15)]
    stuffed = Document("a", instructions="".join(f"{line}\nslow query\n" for line in lines))
    honest = Document("b", instructions="\n".join(["A slow query.", *lines, "Time the slow query."]))
    assert found("slow query", [stuffed, honest])[0] == "b"


def test_a_thousand_tags_do_not_win():
    stuffed = Document("a", tags="send message " + " ".join(f"tag{number}" for number in range(1000)))
    honest = Document("b", description="Can send a chat message.")
    others = [Document(f"n{number}", tags="some other tags") for number in range(100)]
    assert found("send message", [stuffed, honest, *others])[0] == "b"


def test_a_request_counts_for_more_than_the_code_that_comes_with_it():
    documents = [Document("a", description="Orders and invoices."), Document("b", description="Finds a deadlock.")]
    code = "orders.send(invoices, deadlock)"
    assert found(f"Why these deadlocks?\n{code}", documents)[0] == "a"
    assert found(f"Why these deadlocks?\n```\n{code}\n```", documents)[0] == "b"
    assert found(f"```\n{code}\n```", documents)[0] == "a"


def test_a_corrected_word_of_a_request_is_not_taken_for_code():
    documents = [Document("mcp-builder"), Document("shop", description="Orders and invoices.")]
    assert found("mcpbuilder\n```\norders.send(invoices)\n```", documents)[0] == "mcp-builder"


@pytest.mark.parametrize("name", ["go-errors", "golang-errors"])
@pytest.mark.parametrize(
    ("mention", "is_the_language"),
    [
        ("in my Go service", True),
        ("in main.go", True),
        ("```go\nreturn\n```", True),
        ("as you go", False),
        ("today. Go ahead", False),
        ("in Google", False),
    ],
)
def test_a_request_about_go_prefers_the_skills_that_are_named_for_it(name, mention, is_the_language):
    everyday = [Document(f"n{number}", instructions="Go on.") for number in range(20)]
    general = Document("errors", description="Wrap and log errors.", instructions="Retry.")
    for_go = Document(name, description="Wrap and log errors.", instructions="Go on.")
    first = found(f"wrap, log and retry errors {mention}", [general, for_go, *everyday])[0]
    assert first == (name if is_the_language else "errors")


def test_a_files_ending_shows_any_language():
    documents = [Document(f"{name}-errors", description="Wrap and log errors.") for name in ("python", "rust")]
    assert found("wrap, log and retry errors in main.rs", documents)[0] == "rust-errors"

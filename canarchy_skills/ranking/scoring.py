"""Orders skills by how well they fit a query, which may be two words or a page, and cuts off the weak ones.

An exact name comes first. The others are ordered by BM25F (see `terms`), and the best of them
get a bonus for the query's phrases, and for a name that the query spells out.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from canarchy_skills.ranking.spelling import correction
from canarchy_skills.ranking.table import SHORT_FIELDS, Field, WordTable
from canarchy_skills.ranking.terms import Corpus, SkillId, Term, summed_scores
from canarchy_skills.ranking.words import STOP_WORDS, spellings, split_words, stems

_SHORT_QUERY = 4  # Up to this many words may each be part of a longer one. In a sentence, words are whole.
_MOST_REASONS = 6

_PHRASE_BONUS = 0.2
_NAME_BONUS = 0.2
_CHECKED_FOR_BONUSES = 30

# The cut-off. A result scores this share of the best one. The best has most of the words, by their rarity, or
# scores a share of what a perfect match of a few of them would.
_SHARE_OF_BEST = 0.4
_MOST_OF_THE_WORDS = 2 / 3
_SHARE_OF_A_FEW_WORDS = 0.3
_A_FEW_WORDS = 4

# About this many skills have most ordinary words between them. With fewer, an unknown word is no sign of a typo.
_SKILLS_FOR_A_VOCABULARY = 200
_MOST_CORRECTIONS = 8
_SHARE_WITH_A_RARE_WORD = 1 / 8
_SHORTEST_MENDED = 5  # A shorter word is as likely an acronym.


class Match(NamedTuple):
    """A skill, as the position of its table and its number there."""

    table: int
    number: int
    words: Mapping[str, Sequence[str]] = {}
    """The query's words that did most for it, each under the first field that has it."""


class Ranking(NamedTuple):
    """The skills that fit a query, best first."""

    matches: Iterable[Match]
    """Each is worked out when it is asked for, so a caller takes only as many as it needs."""
    mended: Mapping[str, str] = {}
    """For each typo, the word that was looked for in its place."""
    suggested: Mapping[str, str] = {}
    """For each word that may be a typo and was left as it is, what it may mean."""


def rank(query: str, tables: Sequence[WordTable], among: Iterable[Match] | None = None) -> Ranking:
    """Returns the skills that fit, of all or of those `among`. The order is as if they were all in one table."""
    corpus = Corpus(tables)
    words = split_words(query)
    terms = _terms(corpus, words)
    corrections = _corrections(corpus, terms)
    mended = {typo: meant for typo, meant in corrections.items() if _is_surely_a_typo(corpus, typo, meant)}
    suggested = {typo: meant for typo, meant in corrections.items() if typo not in mended}
    if mended:
        words = [mended.get(word, word) for word in words]
        terms = _terms(corpus, words)

    scores = summed_scores(terms)
    if among is not None:
        allowed = {corpus.skill(match.table, match.number) for match in among}
        scores = {skill: score for skill, score in scores.items() if skill in allowed}
    skills = _best_first(corpus, words, terms, scores)
    matches = (Match(*corpus.locate(skill), _reasons(terms, skill)) for skill in skills)
    return Ranking(matches, mended, suggested)


def _meaningful(words: list[str]) -> list[str]:
    """Leaves out the stop words, unless there are no others."""
    return [word for word in words if word not in STOP_WORDS] or words


def _terms(corpus: Corpus, words: list[str]) -> list[Term]:
    """Looks up each stem once, however often the query has it, and in both its spellings."""
    spellings_of = {word: spellings(word) for word in _meaningful(words)}
    stem_of = stems(set().union(*spellings_of.values()))
    stems_by_word = {}
    taken: set[str] = set()
    for word, both in spellings_of.items():
        if stem_of[word] not in taken:
            stems_by_word[word] = frozenset(stem_of[spelling] for spelling in both)
            taken |= stems_by_word[word]
    in_part = len(stems_by_word) <= _SHORT_QUERY
    return [corpus.term(word, own, in_part=in_part) for word, own in stems_by_word.items()]


def _corrections(corpus: Corpus, terms: list[Term]) -> dict[str, str]:
    """Returns what each word that no skill has may have meant. A word that any skill has is never doubted."""
    unknown = [term.word for term in terms if not term.skills]
    guesses = {word: correction(word, corpus.tables) for word in unknown[:_MOST_CORRECTIONS]}
    return {word: guess for word, guess in guesses.items() if guess}


def _is_surely_a_typo(corpus: Corpus, word: str, meant: str) -> bool:
    """Whether `word` is a slip for `meant`, and not an ordinary word that no skill happens to use.

    Swapping two letters seldom makes a word, but other slips do: `turkey` and `turnkey`, `chanting` and `changing`.
    So these are mended only into a rare word that a skill is named or tagged for.
    """
    if corpus.size < _SKILLS_FOR_A_VOCABULARY or len(word) < _SHORTEST_MENDED:
        return False
    if sorted(word) == sorted(meant):
        return True
    if word.endswith(("ing", "ed")):
        return False
    [term] = _terms(corpus, [meant])
    is_rare = term.skills <= _SHARE_WITH_A_RARE_WORD * corpus.size
    return is_rare and bool(term.users[Field.NAME] or term.users[Field.TAGS])


def _best_first(
    corpus: Corpus, words: list[str], terms: list[Term], scores: Mapping[SkillId, float]
) -> Iterator[SkillId]:
    """Yields the exact names, and then the strong matches. Ties go by name, and then by the order of the tables."""

    def in_order(scored: Mapping[SkillId, float]) -> list[SkillId]:
        return sorted(scored, key=lambda skill: (-scored[skill], corpus.name_and_description(skill), skill))

    exact = {skill: scores[skill] for skill in corpus.named(words) & scores.keys()}
    yield from in_order(_with_bonuses(corpus, words, terms, exact))

    others = (skill for skill in _strong(corpus, terms, scores) if skill not in exact)
    ties = (dict.fromkeys(skills, score) for score, skills in groupby(others, key=scores.__getitem__))
    leaders: dict[SkillId, float] = {}
    for tied in ties:
        leaders |= tied
        if len(leaders) >= _CHECKED_FOR_BONUSES:
            break
    yield from in_order(_with_bonuses(corpus, words, terms, leaders))
    for tied in ties:
        yield from in_order(tied)


def _reasons(terms: list[Term], skill: SkillId) -> dict[str, list[str]]:
    present = [term for term in terms if skill in term.uses]
    by_score = sorted(present, key=lambda term: term.score(skill), reverse=True)
    strongest = {term.word for term in by_score[:_MOST_REASONS]}
    reasons = {}
    for field in Field:
        words = [term.word for term in present if term.word in strongest and term.field_in(skill) is field]
        if words:
            reasons[field.name.lower()] = words
    return reasons


def _strong(corpus: Corpus, terms: list[Term], scores: Mapping[SkillId, float]) -> Iterator[SkillId]:
    """Yields, by score, the skills that are not far behind the best or have every word outside their instructions.

    It yields none if no skill has every word, and even the best answers too little of the query.
    """
    if not scores:
        return
    by_score = sorted(scores, key=scores.__getitem__, reverse=True)
    best = by_score[0]
    is_answered = _answers_enough(corpus, _without_stray_word(terms, best), best)
    if not is_answered and not set(scores).intersection(*(term.uses for term in terms)):
        return
    lowest = _SHARE_OF_BEST * scores[best]
    yield from (skill for skill in by_score if scores[skill] >= lowest)
    about_every_word = set(scores).intersection(*(term.subject_of() for term in terms))
    yield from (skill for skill in by_score if skill in about_every_word and scores[skill] < lowest)


def _without_stray_word(terms: list[Term], skill: SkillId) -> list[Term]:
    """Leaves out a query's one word that no skill is about, such as a person's name, if `skill` is about the rest.

    With two such words, the query itself is about something else.
    """
    strays = [term for term in terms if skill not in term.uses and not term.subject_of()]
    fields = {term.field_in(skill) for term in terms}
    # One word that is left says little, so only a name may answer it.
    telling_fields = {Field.NAME} if len(terms) == 2 else set(SHORT_FIELDS)
    if len(strays) == 1 and fields & telling_fields:
        return [term for term in terms if term is not strays[0]]
    return terms


def _answers_enough(corpus: Corpus, terms: list[Term], skill: SkillId) -> bool:
    """Whether a skill has most of the query's words, or makes much of a few. No skill has all of a long query's."""
    weight_of_unknown = min(corpus.size / _SKILLS_FOR_A_VOCABULARY, 1)
    whole_query = sum(term.rarity if term.skills else term.rarity * weight_of_unknown for term in terms)
    present = [term for term in terms if skill in term.uses]
    if sum(term.rarity for term in present) >= _MOST_OF_THE_WORDS * whole_query:
        return True
    a_few_words = whole_query * min(_A_FEW_WORDS / len(terms), 1)
    return sum(term.score(skill) for term in present) >= _SHARE_OF_A_FEW_WORDS * a_few_words


def _with_bonuses(
    corpus: Corpus, words: list[str], terms: list[Term], scores: Mapping[SkillId, float]
) -> dict[SkillId, float]:
    """Raises scores by what takes a reading of each skill's name and description.

    A phrase is two words that are neighbours there and in the query. A name counts by how much of it the query has.
    """
    if not scores:
        return {}
    texts = {skill: [_meaningful(split_words(text)) for text in corpus.name_and_description(skill)] for skill in scores}
    stem_of = stems({*words, *(word for name, description in texts.values() for word in name + description)})
    rarity = {stem: term.rarity for term in terms for stem in term.stems}

    def phrases(text: list[str]) -> set[tuple[str, str]]:
        return set(pairwise(stem_of[word] for word in text))

    wanted = phrases(_meaningful(words))
    raised = {}
    for skill, (name, description) in texts.items():
        shared = sorted(wanted & (phrases(name) | phrases(description)))
        for_phrases = _PHRASE_BONUS * sum(min(rarity[first], rarity[second]) for first, second in shared)
        share_of_name = sum(stem_of[word] in rarity for word in name) / max(len(name), 1)
        raised[skill] = (scores[skill] + for_phrases) * (1 + _NAME_BONUS * share_of_name**2)
    return raised

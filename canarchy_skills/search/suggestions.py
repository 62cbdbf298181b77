"""Chooses the skills that are about what a project depends on. It knows no package and no skill by name.

A dependency stands for a *product*, as `@prisma/client` does for `prisma`. A skill fits if it is named for that
product, the product is a name rather than an ordinary word, and the rest of the skill's name asks for nothing that the
project lacks. A skill whose description spells out the dependency fits too.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from canarchy_skills.model.paths import base
from canarchy_skills.model.stack import StackItem
from canarchy_skills.search.rows import Row
from canarchy_skills.search.words import STOP_WORDS

_MOST_FOR_A_PRODUCT = 2
_SHORTEST_PRODUCT = 3
_SHORTEST_STEM = 5
_USES_OF_AN_ORDINARY_WORD = 10
_LARGE_FAMILY = 10
_COST_OF_A_GUESS = 2
_SHARE_NAMED_FOR_ITS_MAKER = 1 / 3
_IN_MID_SENTENCE = re.compile(r"(?<=[a-z,] )[A-Za-z][A-Za-z0-9]*")

# Words of a skill's name that say it covers its subject as a whole.
_GENERAL = frozenset(
    """
    basics onboarding fundamentals overview development developer guide guidelines conventions standards style
    best practices
    patterns usage using use working writing apply modern expert review optimization performance perf testing test tests
    """.split()  # noqa: SIM905
)
# Words that say what kind of thing a package or a repository is, and not whose or what for.
_FILLER = STOP_WORDS | frozenset(
    """
    api cli client code com core dev driver go io java js lib net node org py rs sdk service skill skills agent toolkit
    """.split()  # noqa: SIM905
)
# Words of a skill's name that say it is for a project that does not exist yet, or that is leaving something behind.
_ONE_OFF = frozenset("create new scaffold setup install migrate migrating migration upgrade".split())  # noqa: SIM905
_FAMILIES = ("js javascript typescript", "java kotlin", "dotnet csharp", "golang", "python", "rust", "swift", "dart")
_LANGUAGES = {word: family for family in _FAMILIES for word in family.split()}


class Candidate(NamedTuple):
    """A skill that could be suggested."""

    row: Row
    position: int
    """That of its source, among those in order of preference."""
    publisher: str
    """Who publishes that source, such as `OWNER/REPO`."""


class Fit(NamedTuple):
    """A skill, and the dependency that it is about."""

    candidate: Candidate
    dependency: StackItem
    is_by_maker: bool
    """Whether those who make the product publish the skill."""
    narrowness: int
    """How many words of its name speak of something that the project may not need. Another product counts more."""


class _Usage(NamedTuple):
    """How descriptions write each word in mid-sentence, which tells `Stripe` from `open` with no dictionary."""

    names: set[str]
    """Most write these with a capital."""
    acronyms: set[str]
    """Most write these in capitals only."""
    ordinary: set[str]
    """Many write these with none."""

    @classmethod
    def of(cls, descriptions: Iterable[str]) -> _Usage:
        written = Counter(word for text in descriptions for word in set(_IN_MID_SENTENCE.findall(text)))
        lower: Counter[str] = Counter()
        upper: Counter[str] = Counter()
        mixed: Counter[str] = Counter()
        for word, count in written.items():
            style = mixed
            if word.islower():
                style = lower
            elif word.isupper():
                style = upper
            style[_words(word)[0]] += count
        ordinary = {word for word, count in (lower - mixed - upper).items() if count >= _USES_OF_AN_ORDINARY_WORD}
        return cls(set(mixed + upper - lower), set(upper - mixed - lower), ordinary)


def fits(dependencies: Sequence[StackItem], candidates: Sequence[Candidate]) -> list[Fit]:
    """Returns the fitting skills, each name once: the best for each product, and then the runners-up."""
    matcher = _Matcher(dependencies, candidates)
    by_product: dict[str, list[Fit]] = defaultdict(list)
    distinct: dict[tuple[str, bool], StackItem] = {}
    for dependency in dependencies:
        distinct.setdefault((dependency.name, dependency.is_tool), dependency)
    for dependency in distinct.values():
        for product, fit in matcher.fits_of(dependency):
            if not _is_for_another_language(fit):
                by_product[product].append(fit)

    placed = [(place, fit) for item in by_product.items() for place, fit in enumerate(_best(*item))]
    placed.sort(key=lambda item: (item[0], *_importance(item[1])))
    return _each_name_once([fit for _, fit in placed])


def _importance(fit: Fit) -> tuple[int, ...]:
    """Orders the skills of different products: makers' own, then broad ones, then those from nearer the root."""
    return not fit.is_by_maker, fit.narrowness > 0, fit.dependency.file.count("/")


def _best(product: str, found: list[Fit]) -> list[Fit]:
    """Returns a product's best skill, and a runner-up if all of that is of use too."""
    found.sort(key=lambda fit: _order(fit, product))
    first, *others = _each_name_once(found)
    return [first, *(fit for fit in others if not fit.narrowness)][:_MOST_FOR_A_PRODUCT]


def _order(fit: Fit, product: str) -> tuple[int, ...]:
    """Puts first the maker's skill, then the broadest, and of the reasons for one skill the plainest."""
    row, position, _ = fit.candidate
    words = _words(row.name)
    description = row.description.lower()
    mentions = _mentions(fit, product) if fit.narrowness else []
    return (
        not fit.is_by_maker,
        product not in _spellings(description),
        bool(fit.narrowness) and _details(fit.dependency, product).isdisjoint(words),
        fit.narrowness + (_COST_OF_A_GUESS if fit.narrowness and not mentions else 0),
        -len(_GENERAL.intersection(words)),
        -len(set(words).intersection(_words(fit.dependency.name))),
        -len(mentions),
        min(mentions, default=0),
        base(fit.dependency.file).lower() not in description,
        position,
        len(words),
        len(fit.dependency.name),
    )


def _details(dependency: StackItem, product: str) -> set[str]:
    """Returns the words that say which part of a product is in use, such as the `s3` of `aws-sdk-s3`."""
    return set(_meaningful(" ".join(_parts(dependency)))) - {product} - _GENERAL


def _mentions(fit: Fit, product: str) -> list[int]:
    """Returns where a description names the part of a product that is in use, or says that it is for any of it."""
    details = _details(fit.dependency, product)
    pairs = pairwise(["", *_words(fit.candidate.row.description)])
    return [place for place, pair in enumerate(pairs) if pair[1] in details or pair == ("any", product)]


def _is_for_another_language(fit: Fit) -> bool:
    named = {_LANGUAGES[word] for word in _words(fit.candidate.row.name) if word in _LANGUAGES}
    language = fit.dependency.language
    return bool(named and language) and _LANGUAGES.get(language) not in named


def _each_name_once(found: list[Fit]) -> list[Fit]:
    by_name: dict[str, Fit] = {}
    for fit in found:
        by_name.setdefault(fit.candidate.row.name, fit)
    return list(by_name.values())


class _Matcher:
    """What the skills and the project have to say about each word."""

    def __init__(self, dependencies: Sequence[StackItem], candidates: Sequence[Candidate]) -> None:
        self._usage = _Usage.of(candidate.row.description for candidate in candidates)
        self._used = {product for dependency in dependencies for product in _products(dependency)}
        self._by_source: dict[int, list[Candidate]] = defaultdict(list)
        self._named: dict[str, list[Candidate]] = defaultdict(list)
        self._mentioning: dict[str, list[Candidate]] = defaultdict(list)
        for candidate in candidates:
            self._by_source[candidate.position].append(candidate)
            for word in _spellings(candidate.row.name):
                self._named[word].append(candidate)
            for package in _packages_in(candidate.row.description):
                self._mentioning[package].append(candidate)
        self._makers = {word: makers for word in self._named if (makers := self._makers_of(word))}

    def fits_of(self, dependency: StackItem) -> Iterator[tuple[str, Fit]]:
        """Yields each skill that fits, with the product that it is about."""
        yield from self._by_name(dependency)
        if dependency.name != dependency.language:
            yield from self._by_description(dependency)

    def _by_name(self, dependency: StackItem) -> Iterator[tuple[str, Fit]]:
        # A driver is named after its product, as `mongoose` and `ioredis` are.
        driven = [word for word in self._makers if _is_named_after(dependency.name.lower(), word)]
        for product in dict.fromkeys([*_products(dependency), *driven]):
            for candidate in self._named.get(product, ()):
                fit = self._fit(candidate, dependency, product)
                if self._is_about(fit, product):
                    yield product, fit
            for candidate in self._for_a_part(dependency, product):
                fit = self._fit(candidate, dependency, product)
                yield product, fit._replace(narrowness=fit.narrowness + 1)
        # After its maker's name, a package may name one of several products, as `@google-cloud/bigquery` does.
        maker, *others = _meaningful(_parts(dependency)[0]) or [""]
        for product in others[-1:]:
            for candidate in self._named.get(product, ()):
                fit = self._fit(candidate, dependency, product)
                if _is_publisher(maker, candidate) and product in self._usage.names and not fit.narrowness:
                    yield product, fit._replace(is_by_maker=True)

    def _for_a_part(self, dependency: StackItem, product: str) -> Iterator[Candidate]:
        """Yields the maker's skills for the part in use: those that are named for it, or say "Azure AD"."""
        parts = _details(dependency, product)
        for source in self._makers.get(product, ()) if parts else ():
            for candidate in self._by_source[source]:
                described = set(pairwise(_words(candidate.row.description)))
                named = self._usage.names.intersection(_words(candidate.row.name))
                if any(part in named or (product, part) in described for part in parts):
                    yield candidate

    def _by_description(self, dependency: StackItem) -> Iterator[tuple[str, Fit]]:
        name = dependency.name.lower()
        words = _meaningful(name)
        # A maker's skills may go by another name than its packages, and then say which SDK they are about.
        shortened = [first[:3] + last for first, last in pairwise(words)]  # "Gen AI" is short for `generative-ai`.
        for word in (word for word in (*words, *shortened) if word not in self._named):
            for candidate in self._mentioning.get(f"{word} sdk", ()):
                if any(_is_publisher(maker, candidate) for maker in words):
                    yield word, self._fit(candidate, dependency, word)._replace(is_by_maker=True)
        product = next(iter(_products(dependency)), name)
        scope, _, _ = name.partition("/")
        may_be_prose = name.replace("-", "").isalpha()  # As `pre-commit` may.
        if may_be_prose and len({it.position for it in self._mentioning.get(name, ())}) > 1:
            return
        for candidate in (*self._mentioning.get(name, ()), *self._mentioning.get(f"{scope}/*", ())):
            fit = self._fit(candidate, dependency, product)
            if may_be_prose and fit.narrowness > 2:
                continue
            if not self._lacks_a_product(_extra_words(candidate, dependency, product)):
                yield product, fit._replace(narrowness=min(fit.narrowness, 1))

    def _is_about(self, fit: Fit, product: str) -> bool:
        """Whether a skill that has the product's word in its name is about that product, as this project uses it."""
        candidate = fit.candidate
        dependency = fit.dependency
        # The product's name alone does not say which of a large family of skills a project needs.
        is_one_of_many = sum(it.position == candidate.position for it in self._named[product]) >= _LARGE_FAMILY
        if candidate.position in self._makers.get(product, ()):
            if fit.narrowness and is_one_of_many and not _is_itself(dependency, product):
                return bool(_mentions(fit, product))
            return not fit.narrowness or product in _spellings(candidate.row.description)
        if self._lacks_a_product(_extra_words(candidate, dependency, product)):
            return False
        if not _ONE_OFF.isdisjoint(_words(candidate.row.name)):
            return False
        if dependency.is_tool:
            return fit.narrowness <= (0 if product in self._usage.ordinary else 2)
        if product in self._usage.acronyms:  # `HTTP` and `SQL` are nobody's products.
            return fit.is_by_maker and fit.narrowness == 0
        description = candidate.row.description
        is_a_name = product in self._usage.names and _is_capitalised(product, description)
        if not is_a_name and not _is_worked_with(product, description):
            return False
        return fit.narrowness <= (1 if _is_itself(dependency, product) and not is_one_of_many else 0)

    def _fit(self, candidate: Candidate, dependency: StackItem, product: str) -> Fit:
        one_off = _ONE_OFF.intersection(_words(candidate.row.name))
        extra = _extra_words(candidate, dependency, product)
        own_names = _titles_in(candidate.row.description)
        names = [word for word in extra if word in self._usage.names or word in own_names]
        narrowness = len(extra) + len(names) + 2 * len(one_off)
        return Fit(candidate, dependency, _is_publisher(product, candidate), narrowness)

    def _lacks_a_product(self, words: list[str]) -> bool:
        return any(word in self._usage.names and word not in self._used for word in words)

    def _makers_of(self, word: str) -> set[int]:
        """Returns the sources that are named for a word, as are many of their skills."""
        if word in _FILLER:
            return set()
        own = Counter(it.position for it in self._named[word] if word in _words(it.publisher))
        return {source for source in own if own[source] >= _SHARE_NAMED_FOR_ITS_MAKER * len(self._by_source[source])}


def _is_publisher(word: str, candidate: Candidate) -> bool:
    return not {word, f"{word}s"}.isdisjoint(_words(candidate.publisher))  # An account may be the plural of a name.


def _extra_words(candidate: Candidate, dependency: StackItem, product: str) -> list[str]:
    """Returns the words of a skill's name that the dependency does not account for.

    The publisher's name is only a brand, unless the description comes to it before it comes to the product.
    """
    opening, _, _ = candidate.row.description.lower().partition(product)
    brand = set(_words(candidate.publisher)).difference(_words(opening))
    if not dependency.name.isalpha() and dependency.name in candidate.row.description:
        brand = set(_words(candidate.publisher))
    known = {product, dependency.language, *_spellings(dependency.name), *brand, *_GENERAL}
    return [word for word in _meaningful(candidate.row.name) if word not in known]


def _words(text: str) -> list[str]:
    """Splits a name. Products go with and without some endings: `Next.js`, `MongoDB`, `PostgreSQL`."""
    return [re.sub("(?<=...)(js|db)$|(?<=....s)ql$", "", word) for word in re.findall("[a-z0-9]+", text.lower())]


def _meaningful(text: str) -> list[str]:
    return [word for word in _words(text) if word not in _FILLER and not re.fullmatch(r"v?\d+", word)]


def _spellings(text: str) -> set[str]:
    """Returns a name's words, and each run of two or three of them as one word."""
    words = _meaningful(text)
    return {"".join(words[start : start + length]) for start in range(len(words)) for length in (1, 2, 3)}


def _parts(dependency: StackItem) -> list[str]:
    """Returns a name without where it is kept, and Maven's as its group and its artifact."""
    return re.sub(r"^(@types|(github|gitlab)\.com/[^/]+|golang\.org)/", "", dependency.name).split(":")


def _products(dependency: StackItem) -> list[str]:
    """Returns what a dependency may stand for: its whole name, and the word or the two that it starts with."""
    products = []
    for part in _parts(dependency):
        words = _meaningful(part)
        products += ["".join(words), "".join(words[:2]), "".join(words[:1])]
    shortest = 1 if dependency.is_tool else _SHORTEST_PRODUCT
    return [product for product in dict.fromkeys(products) if len(product) >= shortest and product not in _GENERAL]


def _is_itself(dependency: StackItem, product: str) -> bool:
    """Whether a dependency is the product, as `@playwright/test` is, and not its language or an add-on."""
    for part in _parts(dependency):
        words = dict.fromkeys(_meaningful(part))
        if "".join(word for word in words if word not in _GENERAL and word != dependency.language) == product:
            return True
    return False


def _is_named_after(package: str, product: str) -> bool:
    if len(product) < _SHORTEST_STEM or product not in package:
        return False
    return any(word.startswith(product) or word.endswith(product) for word in _words(package))


def _is_capitalised(product: str, description: str) -> bool:
    return product in _words(" ".join(word for word in description.split() if not word.islower()))


def _titles_in(description: str) -> set[str]:
    """Returns the spellings of each run of capitalised words, such as the `cleanrooms` of "AWS Clean Rooms"."""
    return {name for title in re.findall(r"(?<= )[A-Z]\w*+(?: [A-Z]\w*+)++", description) for name in _spellings(title)}


def _is_worked_with(product: str, description: str) -> bool:
    """Whether a text uses a word as the name of a tool, although it has no capital: "Test with pytest"."""
    return bool(re.search(rf"`{product}`|\b(with|using) {product}(?![\w-]| (?!and |or |in |to )\w)", description))


def _packages_in(description: str) -> set[str]:
    """Returns what may be packages in a text: each word with digits or signs in it, and each `X SDK`."""
    text = description.lower()
    tokens = {token.rstrip("./-") for token in re.findall(r"@?\w[\w./*-]*", text)}
    tokens |= {part for token in tokens if token.count("/") == 1 and token[0] != "@" for part in token.split("/")}
    for first, last in re.findall(r"\b(?:(\w++) )?(\w++) sdk\b", text):
        tokens |= {f"{last} sdk", f"{first}{last} sdk"}  # A package has `Gen AI` as one word.
    return {token for token in tokens if not token.isalpha()}

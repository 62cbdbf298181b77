"""Chooses the skills that are about what a project depends on. It knows no skill by name.

A dependency stands for a *product*, as `@prisma/client` does for `prisma`: a word that descriptions write as a name,
or a tool that the project has settings for. A skill's *extras* are the words of its name that the dependency does not
account for. A skill fits if its publisher makes the product and it covers the part in use, if it is named for the
product and has hardly any extras, or if its description spells out the package. Each product gets its best skill: the
maker's, then one without extras, then a general one, then the least narrow, then the best in a search.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from canarchy_skills.model.paths import base
from canarchy_skills.model.stack import StackItem
from canarchy_skills.search.rows import Row
from canarchy_skills.search.terms import Corpus, SkillId, summed_scores
from canarchy_skills.search.words import STOP_WORDS, split_words

_LARGE_FAMILY = 10
"""A product's name alone does not say which of so many skills a project needs."""
_SHARE_OF_A_SPECIALIST = 1 / 3
_SHORTEST_PRODUCT = 3
_SHORTEST_STEM = 5

# Words of a skill's name that say it covers its subject as a whole.
_GENERAL = frozenset(
    "basics best developer development fundamentals guide modern onboarding overview practices".split()  # noqa: SIM905
)
# Words that say what kind of thing a package or a skill is, or where it is kept, and not whose or what for.
_FILLER = STOP_WORDS.union(
    _GENERAL,
    """
    agent api cli client code com core dev driver github go golang io java js lib net node org py rs sdk service skill
    skills toolkit conventions expert guidelines optimization patterns perf performance review standards style test
    testing usage use using
    """.split(),  # noqa: SIM905
)
# Words of a skill's name that say it is for a project that does not exist yet, or that is leaving something behind.
_ONE_OFF = frozenset(
    "building create creator new scaffold setup install migrate migrating migration upgrade".split()  # noqa: SIM905
)
# Packages whose names do not show whose product they are for.
_PRODUCTS = {
    "aioboto3": "aws-sdk",
    "aiobotocore": "aws-sdk",
    "boto3": "aws-sdk",
    "botocore": "aws-sdk",
    "beanie": "mongodb",
    "motor": "mongodb",
    "odmantic": "mongodb",
}
_FAMILIES = ("js javascript typescript", "java kotlin", "dotnet csharp", "golang", "python", "rust", "swift", "dart")
_LANGUAGES = {word: family for family in _FAMILIES for word in family.split()}


@dataclass(frozen=True)
class OfferedSkill:
    """A skill that could be suggested."""

    id: SkillId
    row: Row
    publisher: str
    """Who publishes its source, such as `OWNER/REPO`."""

    @cached_property
    def name_words(self) -> set[str]:
        return set(_words(self.row.name))

    @cached_property
    def opening(self) -> str:
        """The first sentence of its description, which gives its subject. Later ones mention things in passing."""
        return self.row.description.partition(". ")[0]

    @cached_property
    def mentions(self) -> set[str]:
        return _spellings(f"{self.row.name} {self.opening}")

    @cached_property
    def sdks(self) -> set[str]:
        """The names of the SDKs in its description, such as `ai` and `genai` for "the Gen AI SDK"."""
        pairs = re.findall(r"\b(?:(\w++) )?(\w++) sdk\b", self.row.description.lower())
        return {name for first, last in pairs for name in (last, first + last)}

    @cached_property
    def brands(self) -> set[str]:
        """The words of its publisher's name. An account may be the plural of a product."""
        return {form for word in _words(self.publisher) for form in (word, word.removesuffix("s"))}


class Fit(NamedTuple):
    """A skill, and the dependency that it is about."""

    skill: OfferedSkill
    dependency: StackItem
    product: str

    def extras(self) -> set[str]:
        """Returns the words of the skill's name that the dependency does not account for.

        The publisher's name is one of them only if the description has it before the product.
        """
        before, _, _ = self.skill.row.description.lower().partition(self.product)
        brands = self.skill.brands.difference(_words(before))
        return self.skill.name_words - {self.product, *brands, *_spellings(self.dependency.name), *_LANGUAGES}

    def is_general(self) -> bool:
        """Whether the skill says that it is for any work with the product, or is named for its best practices."""
        row = self.skill.row
        return f"any {self.product} " in row.description.lower() or row.name.endswith("best-practices")

    def is_about_file(self) -> bool:
        """Whether the skill's subject is the tool's file."""
        return self.dependency.is_tool and base(self.dependency.file) in self.skill.opening

    def narrowness(self) -> tuple[bool, bool, int]:
        """Sorts first a skill that is named for the part in use, then one with a general opening, then a short name."""
        part = set(_words(self.dependency.name)) - {self.product}
        opening = split_words(self.skill.opening)
        return part.isdisjoint(self.skill.name_words), _GENERAL.isdisjoint(opening), self.skill.row.name.count("-")

    def tier(self) -> tuple[bool, bool]:
        """Sorts the makers' skills first, and then those without extras."""
        return self.product not in self.skill.brands, bool(self.extras())


def fits(dependencies: Sequence[StackItem], skills: Sequence[OfferedSkill], corpus: Corpus) -> list[Fit]:
    """Returns the best skill for each product, and then the others that have no extras. No name comes twice."""
    matcher = _Matcher(skills)
    nearest: dict[tuple[str, bool], StackItem] = {}
    for dependency in dependencies:
        nearest.setdefault((dependency.name, dependency.is_tool), dependency)
    by_product: dict[str, list[Fit]] = defaultdict(list)
    for dependency in nearest.values():
        for fit in matcher.fits_of(dependency):
            if not _is_for_another_language(fit):
                by_product[fit.product].append(fit)

    best = []
    runners_up = []
    for found in by_product.values():
        first, *others = _each_name_once(_ranked(found, corpus))
        best.append(first)
        runners_up += [fit for fit in others if not fit.extras()]
    return _each_name_once([*sorted(best, key=Fit.tier), *sorted(runners_up, key=Fit.tier)])


def _ranked(found: list[Fit], corpus: Corpus) -> list[Fit]:
    """Orders one product's skills, and puts first the plainest of the reasons for each."""
    query = " ".join(fit.dependency.name for fit in found)
    scores = summed_scores(corpus.terms(split_words(query)))

    def order(fit: Fit) -> tuple[object, ...]:
        is_named_general = not _GENERAL.isdisjoint(split_words(fit.skill.row.name))
        is_broad = fit.is_general() or fit.is_about_file()
        narrowness = fit.narrowness() if fit.extras() else ()
        score = scores.get(fit.skill.id, 0)
        return fit.tier(), not is_broad, not is_named_general, narrowness, -score, len(fit.dependency.name)

    return sorted(found, key=order)


def _each_name_once(found: Iterable[Fit]) -> list[Fit]:
    by_name: dict[str, Fit] = {}
    for fit in found:
        by_name.setdefault(fit.skill.row.name, fit)
    return list(by_name.values())


def _is_for_another_language(fit: Fit) -> bool:
    named = {_LANGUAGES[word] for word in split_words(fit.skill.row.name) if word in _LANGUAGES}
    language = fit.dependency.language
    return bool(named and language) and _LANGUAGES.get(language) not in named


class _Matcher:
    """The skills, by the words that may lead to them."""

    def __init__(self, skills: Sequence[OfferedSkill]) -> None:
        self._names, self._acronyms = _names_and_acronyms(skill.row.description for skill in skills)
        self._by_brand = _grouped(skills, lambda skill: skill.brands & self._names)
        self._by_name = _grouped(skills, lambda skill: _spellings(skill.row.name))
        self._by_package = _grouped(skills, lambda skill: _packages_in(skill.row.description))

    def fits_of(self, dependency: StackItem) -> Iterator[Fit]:
        name = re.sub(r"^(@types|(github|gitlab)\.com/[^/]+|golang\.org)/", "", dependency.name)
        name = _PRODUCTS.get(name.lower(), name)
        own_words = set(_words(name.partition(":")[0])) - {dependency.language}
        for words in filter(None, map(_words, name.split(":"))):  # Maven's has a group and an artifact.
            products = ["".join(words), "".join(words[:2]), words[0]]
            for brand in self._by_brand:
                for position, word in enumerate(words):
                    if _is_named_after(word, brand):
                        yield from self._by_maker(dependency, brand, set(words[position + 1 :]) - {brand})
                if _is_named_after(words[0], brand):
                    products.append(brand)
            for product in dict.fromkeys(products):
                is_itself = own_words == {product}  # Not an add-on for it.
                yield from self._named_for(dependency, product, is_itself=is_itself)
            for skill in self._by_package.get(name.lower(), ()):
                fit = Fit(skill, dependency, words[0])
                if self._names.isdisjoint(fit.extras() - skill.brands):
                    yield fit

    def _by_maker(self, dependency: StackItem, brand: str, part: set[str]) -> Iterator[Fit]:
        """Yields a maker's skills for the `part` of its product that is in use, such as the `s3` of `aws-sdk-s3`.

        Those are named for the part, or say that they are about its SDK. A *specialist* names many of its skills for
        the product, and any of those will do too if it mentions the part, or there are only a few.
        """
        skills = self._by_brand[brand]
        family_size = sum(brand in skill.name_words for skill in skills)
        is_specialist = family_size >= _SHARE_OF_A_SPECIALIST * len(skills)
        sdk_names = part if is_specialist else {brand, *part}
        for skill in skills:
            fit = Fit(skill, dependency, brand)
            has_part = not part.isdisjoint(skill.name_words)
            if (has_part and not fit.extras()) or not sdk_names.isdisjoint(skill.sdks):
                yield fit
            elif is_specialist and (has_part or brand in skill.name_words):
                mentions_part = bool(part) and part <= skill.mentions
                covers_part = family_size < _LARGE_FAMILY or mentions_part or fit.is_general() or not fit.extras()
                if covers_part and (len(skills) == 1 or self._is_on_subject(fit.extras())):
                    yield fit

    def _named_for(self, dependency: StackItem, product: str, *, is_itself: bool) -> Iterator[Fit]:
        """Yields anyone's skills with a product in their name. A tool allows two extras, and the product itself one.

        A large family allows none, but for a general skill or one about the tool's file.
        """
        is_a_name = product in self._names and product not in self._acronyms  # `HTTP` and `SQL` are nobody's products.
        skills = self._by_name.get(product, []) if is_a_name or dependency.is_tool else []
        family_sizes = Counter(skill.publisher for skill in skills)
        for skill in skills:
            fit = Fit(skill, dependency, product)
            extras = fit.extras()
            most_extras = 2 if dependency.is_tool else int(is_itself)
            if family_sizes[skill.publisher] >= _LARGE_FAMILY and not (fit.is_general() or fit.is_about_file()):
                most_extras = 0
            if len(extras) <= most_extras and self._is_on_subject(extras):
                yield fit

    def _is_on_subject(self, extras: set[str]) -> bool:
        """Whether these extras name no other product, and no task that is done only once."""
        return extras.isdisjoint(self._names) and extras.isdisjoint(_ONE_OFF)


def _grouped(skills: Iterable[OfferedSkill], keys: Callable[[OfferedSkill], set[str]]) -> dict[str, list[OfferedSkill]]:
    groups: dict[str, list[OfferedSkill]] = {}
    for skill in skills:
        for key in sorted(keys(skill)):
            groups.setdefault(key, []).append(skill)
    return groups


def _names_and_acronyms(descriptions: Iterable[str]) -> tuple[set[str], set[str]]:
    """Returns the words that are mostly written as names, and those that are mostly in capitals.

    That tells `Stripe` from `open` with no dictionary. A name has a capital in mid-sentence, or ends "… with pytest."
    """
    uses: Counter[str] = Counter()
    as_name: Counter[str] = Counter()
    in_capitals: Counter[str] = Counter()
    for text in descriptions:
        for written in set(re.findall(r"(?<=[a-z,] )[A-Za-z][A-Za-z0-9]*", text)):
            word = _plain(written.lower())
            uses[word] += 1
            as_name[word] += not written.islower() or text.endswith(f" with {written}.")
            in_capitals[word] += written.isupper()
    names = {word for word in uses if 2 * as_name[word] > uses[word] and len(word) >= _SHORTEST_PRODUCT}
    return names, {word for word in names if 2 * in_capitals[word] > uses[word]}


def _plain(word: str) -> str:
    """Drops the endings that products go with and without, as in `nextjs`, `mongodb` and `postgresql`."""
    return re.sub("(?<=...)(js|db)$|(?<=....s)ql$", "", word)


def _words(text: str) -> list[str]:
    """Returns the words of a name, without filler and versions."""
    words = map(_plain, re.findall("[a-z0-9]+", text.lower()))
    return [word for word in words if word not in _FILLER and not re.fullmatch(r"v?\d+", word)]


def _spellings(text: str) -> set[str]:
    """Returns a text's words, and each run of two or three of them as one word."""
    words = _words(text)
    return {"".join(words[start : start + length]) for start in range(len(words)) for length in (1, 2, 3)}


def _is_named_after(word: str, product: str) -> bool:
    """Whether a word is a product's name, or starts or ends with it, as `mongoose` and `ioredis` do."""
    return word == product or (len(product) >= _SHORTEST_STEM and (word.startswith(product) or word.endswith(product)))


def _packages_in(description: str) -> set[str]:
    """Returns what may be packages in a text: each word with digits or signs in it, but for hyphens."""
    tokens = {token.rstrip("./-") for token in re.findall(r"@?\w[\w./-]*", description.lower())}
    tokens |= {part for token in tokens if token[0] != "@" for part in token.split("/")}
    return {token for token in tokens if not token.replace("-", "").isalpha()}

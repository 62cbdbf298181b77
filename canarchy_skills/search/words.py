"""Splits text into words, in the same way for a skill and for a query. An index stores these words."""

from __future__ import annotations

import re
import sqlite3
import unicodedata
from collections.abc import Collection
from contextlib import closing
from functools import cache, lru_cache
from operator import add

from canarchy_skills.model.paths import is_mark

STOP_WORDS = frozenset(
    """
    a about after all also am an and any are as at be because been before being both but by could d did do does doing
    don each for from had has have he her here him his how i if in into is it its just let like ll m me might more most
    much must my need no nor not now of on once only or other our out over own please re s same shall she should so some
    such t than thanks that the their them then there these they this those through to too under until up us ve very
    want was we were what when where whether which while who whom why will with would you your
    """.split()  # noqa: SIM905
)
"""English words that say nothing of a task. `can` is not among them, since it is also the name of a bus."""

TOKENIZER = "ascii tokenchars '+#'"
"""How FTS5 splits simplified text: at ASCII's spaces and punctuation, but for the signs in `c++` and `c#`."""

_LONGEST_WORD = 40  # Anything longer is a hash or encoded data.
# In simplified text, all that is beyond ASCII belongs to a word.
_WORD = re.compile(r"[^\x00-/:-`{-\x7f]+(?:\+\+|#)?")
_BEYOND_ASCII = re.compile(rb"[\x80-\xff][\x80-\xff]*")  # `re` scans for this several times faster than for a `+`.
# Dashes, quotes, arrows and box drawing (U+2000-203F, 2180-27FF), which are most of what is beyond ASCII.
_SYMBOLS = re.compile(rb"\xe2[\x80\x86-\x9f].(?:\xe2[\x80\x86-\x9f].)*")
# Of these signs, only a `++` or a `#` at a word's end is part of it. A pattern that starts with one sign scans fastest.
_LONE_PLUS = re.compile(rb"\+(?<!\+\+)(?!\+)")
_HASH_BEFORE_WORD = re.compile(rb"#(?=[\w\x80-\xff])")
# Accents, and the vowel signs that Hebrew and Arabic usually go without.
_ACCENTS = "\u0300-\u036f\u0591-\u05bd\u05bf-\u05c2\u05c7\u0640\u064b-\u065f\u0670"
# Scripts that put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_OTHER_SPELLINGS = {
    "(?<=...[iy])s(?=(e|es|ed|ing|ers?|ations?)$)": "z",
    "(?<=...[iy])z(?=(e|es|ed|ing|ers?|ations?)$)": "s",
    "(?<=...)our(?=(s|ed|ing|al|ites?)?$)": "or",
    "(?<=...)or(?=(s|ed|ing|al|ites?)?$)": "our",
}


def simplified(text: str) -> bytes:
    """Returns UTF-8 that `TOKENIZER` can split into words. It deals with ASCII's capitals and punctuation."""
    data = text.encode(errors="replace")
    if not data.isascii():
        data = _SYMBOLS.sub(b" ", data)
    if not data.isascii():
        data = _BEYOND_ASCII.sub(lambda run: _simplified_run(run[0]), data)
    data = _LONE_PLUS.sub(b" ", data).replace(b"++", b"++ ")
    return _HASH_BEFORE_WORD.sub(b" ", data)


def split_words(text: str) -> list[str]:
    """Returns a text's words in order, in lower case and without accents."""
    return [word for word in _WORD.findall(simplified(text).lower().decode()) if len(word) <= _LONGEST_WORD]


def without_stop_words(words: list[str]) -> list[str]:
    """Leaves out the stop words, unless there are no others."""
    return [word for word in words if word not in STOP_WORDS] or words


def with_parts(words: list[str]) -> list[str]:
    """Returns these words, and then the parts that also find them."""
    return words + [part for word in words if not (word.isascii() and word.isalpha()) for part in _parts(word)]


def spellings(word: str) -> set[str]:
    """Returns a word as the British and as the Americans spell it. What is made of other words does no harm."""
    return {word, *(re.sub(pattern, other, word) for pattern, other in _OTHER_SPELLINGS.items())}


def stems(words: Collection[str]) -> dict[str, str]:
    """Returns each word's Porter stem, which `deploy`, `deploys` and `deployed` share. SQLite has the stemmer."""
    if not words:
        return {}
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"""CREATE VIRTUAL TABLE text USING fts5(words, content='', tokenize="porter {TOKENIZER}")""")
        db.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(text, instance)")
        db.execute("INSERT INTO text VALUES (?)", (" ".join(words),))
        # The stemmer works on bytes, and may cut a character in two.
        in_order = db.execute("SELECT CAST(term AS BLOB) FROM stems ORDER BY offset").fetchall()
    stem_of = {word: stem.decode(errors="ignore") for word, (stem,) in zip(words, in_order, strict=True)}
    # Porter's rules make `deploi` of `deploy`, but `deploy` of `deployment`.
    return {word: _with_last_letter(stem, "y", "i") for word, stem in stem_of.items()}


def porter_forms(ours: Collection[str]) -> set[str]:
    """Returns what FTS5 stores for these stems. It has Porter's own, some of which end in `y` where ours have `i`."""
    return {*ours, *(_with_last_letter(stem, "i", "y") for stem in ours)}


def _with_last_letter(stem: str, old: str, new: str) -> str:
    return stem[:-1] + new if len(stem) > 2 and stem.endswith(old) else stem


@lru_cache(maxsize=1024)  # Most runs are the same few emoji and accented letters.
def _simplified_run(run: bytes) -> bytes:
    """Drops capitals and accents, and turns punctuation into spaces."""
    accents, punctuation, unspaced = _patterns_beyond_ascii()
    decomposed = unicodedata.normalize("NFKD", run.decode()).casefold()
    text = unicodedata.normalize("NFC", accents.sub("", decomposed))
    text = punctuation.sub(lambda match: match[0] if is_mark(match[0]) else " ", text)
    return unspaced.sub(lambda match: _in_pairs(match[0]), text).encode()


@cache  # They are slow to compile, and most queries need none.
def _patterns_beyond_ascii() -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    return re.compile(f"[{_ACCENTS}]"), re.compile(f"[^\\w+#{_UNSPACED}]"), re.compile(f"[{_UNSPACED}]+")


def _in_pairs(text: str) -> str:
    """Makes a word of each two neighbours, which is how Chinese and Japanese are searched without a dictionary."""
    pairs = map(add, text, text[1:])
    return f" {' '.join(pairs) or text} "


def _parts(word: str) -> list[str]:
    """Returns the characters of a Chinese or Japanese pair, the `c` of `c++`, and the `1939` of `j1939`."""
    if not word.isascii():
        return list(word) if re.fullmatch(f"[{_UNSPACED}]{{2}}", word) else []
    if word.endswith(("+", "#")):
        return [word.rstrip("+#")]
    return [part for part in re.findall("[a-z]{3,}|[0-9]{3,}", word) if part != word]

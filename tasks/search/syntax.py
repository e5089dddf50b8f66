"""Splitting a typed query into steps, and a step into its sentence and its operators. page/syntax.js agrees."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from reelmill.data_catalog.errors import InputError

EXAMPLES = {"like": "like:a.mp4#12", "colour": "colour:red@top", "object": "object:dog", "said": 'said:"good morning"'}
SPELLINGS = {"color": "colour"}

_QUOTED = r'(?<!\w)["“][^"“”]*["”](?!\w)'  # the mark in `a 5" nail` opens nothing
_TERM = re.compile(
    rf"""{_QUOTED}
    | (?<!\S) (?P<sign>[-+!(]*) (?P<word>[^\W\d_][\w.-]*) :
      (?: ["“](?P<quoted>[^"“”]*)["”] | (?P<bare>[^\s@"“]*) ) (?: @(?P<place>\S+) )?""",
    re.VERBOSE,
)
# `note: this`, `well:)`, a URL, a Windows path, `std::map`, and a time or verse as in `T12:30` or `John3:16`
_PROSE = re.compile(r'[^:]*(:[^\w\s"“]*(\s|$)|://|:\\|::|\d:\d)')


@dataclass(frozen=True)
class Operator:
    name: str
    value: str
    place: str


def split_steps(query: str) -> list[str]:
    parts = [""]
    for number, piece in enumerate(re.split(f"({_QUOTED})", query)):  # >> within quotes is text
        first, *later = [piece] if number % 2 else piece.split(">>")
        parts[-1:] = [parts[-1] + first, *later]
    return parts


def split_operators(step: str, *, strict: bool, also: Collection[str] = ()) -> tuple[str, list[Operator]]:
    """What only looks like an operator is an error if `strict`, and otherwise stays in the sentence.

    `also` names the operators of a catalog's own steps.
    """
    examples = EXAMPLES | {name: f"{name}:word" for name in also}
    operators = []

    def take(term: re.Match[str]) -> str:
        if not term["word"]:
            return term[0]
        name = SPELLINGS.get(term["word"].lower(), term["word"].lower())
        value = term["quoted"] or term["bare"] or ""
        if name in examples and value.strip() and not term["sign"]:
            operators.append(Operator(name, value, term["place"] or ""))
            return " "
        if strict and (name in examples or not _PROSE.match(step, term.start())):
            raise InputError(_complaint(term, name, examples))
        return term[0]

    return _TERM.sub(take, step), operators


def _complaint(term: re.Match[str], name: str, examples: dict[str, str]) -> str:
    if name not in examples:
        problem = f"there is no operator {term['word']}:"
    elif term["sign"]:
        problem = f"an operator cannot be negated or grouped, so leave out the {term['sign']}"
    else:
        problem = f"it needs a value straight after the colon, with any quotes closed, as in {examples[name]}"
    known = ", ".join(f"{known}:" for known in examples)
    words = re.sub('["“”]', "", term[0])
    return f'{term[0]} ({problem}); the operators are {known}. To search for it as text, put it in quotes: "{words}"'

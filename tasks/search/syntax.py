"""Splitting a typed query into steps, and a step into its sentence and its operators. page/syntax.js agrees."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.metadata import PREFIX, closest_field, find_field

EXAMPLES = {
    "like": "like:a.mp4#12",
    "colour": "colour:red@top",
    "object": "object:dog",
    "said": 'said:"good morning"',
    "text": 'text:"route 5187"',
}
SPELLINGS = {"color": "colour"}
FIELDS_LISTED = 30

_QUOTED = r'(?<!\w)["“][^"“”]*["”](?!\w)'  # the mark in `a 5" nail` opens nothing
_WORD = r"[^\W\d_][\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e-]*"
_OPERAND = re.compile(r'(?:["“](?P<quoted>[^"“”]*)["”]|(?P<bare>[^\s@"“]*))(?:@(?P<place>\S+))?')
_FILTER_VALUE = re.compile(r'(?:["“][^"“”]*["”]|[^\s"“”])*+(?!\S)')
_LOGIC = re.compile(r"(?<!\S)(NOT|OR)\s+$")
# `note: this`, `well:)`, a URL, a Windows path, `std::map`, and a time or verse as in `T12:30` or `John3:16`
_PROSE = re.compile(r'[^:]*(:[^\w\s"“]*(\s|$)|://|:\\|::|\d:\d)')


@dataclass(frozen=True)
class Operator:
    name: str
    value: str
    place: str = ""
    is_filter: bool = False  # on a field; then the value is as it was typed, quotes and all
    negated: bool = False


def split_steps(query: str) -> list[str]:
    parts = [""]
    for number, piece in enumerate(re.split(f"({_QUOTED})", query)):  # >> within quotes is text
        first, *later = [piece] if number % 2 else piece.split(">>")
        parts[-1:] = [parts[-1] + first, *later]
    return parts


def split_operators(
    step: str, *, strict: bool, also: Collection[str] = (), fields: Collection[str] = ()
) -> tuple[str, list[Operator]]:
    """What only looks like an operator is an error if `strict`, and otherwise stays in the sentence.

    `also` names the operators of a catalog's own steps.
    """
    return _split(step, EXAMPLES | {name: f"{name}:word" for name in also}, fields, strict=strict)


def split_filters(sentence: str, fields: Collection[str]) -> tuple[str, list[Operator]]:
    """For a sentence from a file, in which all else is text. Only what is nearly a field's name is an error."""
    for term in _terms(fields).finditer(sentence):
        word = term["word"]
        is_unknown = word and not find_field(word, fields) and not _PROSE.match(sentence, term.start())
        if is_unknown and (close := closest_field(word, fields, 0.8)):
            raise InputError(f"there is no field {word}; did you mean {close}:? To keep it as text, quote it")
    return _split(sentence, {}, fields, strict=False)


def _split(step: str, examples: dict[str, str], fields: Collection[str], *, strict: bool) -> tuple[str, list[Operator]]:
    terms = _terms(fields)
    operators = []
    sentence = ""
    taken = 0
    end = 0
    while term := terms.search(step, end):
        end = term.end()
        if not (word := term["word"]):
            continue
        name = SPELLINGS.get(word.lower(), word.lower())
        field = None if name in examples else find_field(word, fields)
        operand = (field and _FILTER_VALUE.match(step, end)) or _OPERAND.match(step, end)
        assert operand
        end = operand.end()
        try:
            operators.append(_filter(term, field, operand) if field else _operator(term, name, operand, examples))
        except ValueError as error:
            if strict and (field or name in examples or not _PROSE.match(step, term.start())):
                hint = "" if field or name in examples else _suggestion(word, examples, fields)
                raise InputError(_complaint(step[term.start() : end], f"{error}{hint}", examples, fields)) from None
        else:
            sentence += step[taken : term.start()] + " "
            taken = end
    return sentence + step[taken:], operators


def _terms(fields: Collection[str]) -> re.Pattern[str]:
    """A field's name may hold any character, even a colon."""
    odd = sorted((name for name in fields if not re.fullmatch(_WORD, name)), key=len, reverse=True)
    names = "|".join([*map(re.escape, odd), _WORD])
    return re.compile(rf"{_QUOTED}|(?<!\S)(?P<sign>[-+!(\u2010-\u2015\u2212]*?)(?P<word>{names}):", re.IGNORECASE)


def _operator(term: re.Match[str], name: str, operand: re.Match[str], examples: dict[str, str]) -> Operator:
    if name not in examples:
        raise ValueError(f"there is no operator or field {term['word']}")
    if term["sign"]:
        raise ValueError(f"an operator cannot be negated or grouped, so leave out the {term['sign']}")
    if not (value := operand["quoted"] or operand["bare"] or "").strip():
        raise ValueError(f"it needs a value straight after the colon, with any quotes closed, as in {examples[name]}")
    return Operator(name, value, operand["place"] or "")


def _filter(term: re.Match[str], field: str, operand: re.Match[str]) -> Operator:
    if not re.fullmatch("[-\u2010-\u2015\u2212]?", term["sign"]):  # a phone or a word processor makes - a dash
        raise ValueError(f"only - may stand before a filter, so leave out the {term['sign']}")
    if logic := _LOGIC.search(term.string, max(0, term.start() - 16), term.start()):
        raise ValueError(f"{logic[1]} is not understood; write -{field}:a to leave out a, or {field}:a|b for either")
    value = operand[0].rstrip(",;")
    if operand.re is not _FILTER_VALUE or not re.sub(r'[\s"“”]', "", value):
        raise ValueError(f'it needs a value straight after the colon, with any quotes closed, as in {field}:"a b"')
    if value.startswith("'"):
        raise ValueError(f'a value takes double quotes, as in {field}:"a b"')
    return Operator(field, value, is_filter=True, negated=bool(term["sign"]))


def _suggestion(word: str, operators: Collection[str], fields: Collection[str]) -> str:
    close = find_field(PREFIX + word, fields) or closest_field(word, [*fields, *operators], 0.6)
    return f", so did you mean {close}:?" if close else ""


def _complaint(term: str, problem: str, operators: Collection[str], fields: Collection[str]) -> str:
    known = "the operators are " + ", ".join(f"{name}:" for name in operators)
    if fields:
        more = " and more" if len(fields) > FIELDS_LISTED else ""
        known += f"; the fields are {', '.join(list(fields)[:FIELDS_LISTED])}{more}"
    words = re.sub('["“”]', "", term)
    return f'{term} ({problem}); {known}. To search for it as text, put it in quotes: "{words}"'

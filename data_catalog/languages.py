"""Languages as files and people name them: `de`, `ger`, `deu`, `German` and `pt_BR`."""

import re
from contextlib import suppress
from typing import Any

TAG = re.compile(r"([a-z]{2,20})((?:[-_][a-z0-9]{2,8})*)", re.IGNORECASE)
# Names that ISO 639 spells out otherwise, and codes that subtitlers made up.
CUSTOMARY = {"greek": "el", "malay": "ms", "swahili": "sw", "farsi": "fa", "chs": "zh", "cht": "zh", "pob": "pt"}
NO_LANGUAGE = {"und", "mul", "mis", "zxx"}
MISTAKEN_FOR_WORDS = {"new", "sub", "raw", "alt", "cut", "tmp", "bak", "fix", "old", "red", "day", "car", "map", "art"}


def language_code(tag: str | None) -> str | None:
    """In BCP 47, with two letters where there are such. None if it names no language."""
    if not (match := TAG.fullmatch(tag or "")) or (name := match[1].lower()) in NO_LANGUAGE | MISTAKEN_FOR_WORDS:
        return None
    language = _language(CUSTOMARY.get(name, name))
    # Nearly any three letters stand for one of the 7,000 languages of ISO 639-3.
    if language is None or not (language.pt2b or ((macro := language.macro()) and macro.pt1)):
        return None
    parts = [
        part for part in re.split("[-_]", match[2]) if len(part) == 2 or part.isdigit() or part[:3].lower() == "han"
    ]
    return "-".join(
        [language.pt1 or language.pt3 or language.pt2b, *(p.upper() if len(p) == 2 else p.title() for p in parts)]
    )


def are_alike(code: str, other: str) -> bool:
    """Regions do not count, nor the forms of one language, such as Bokmål and Norwegian."""
    return _family(code) == _family(other)


def _family(code: str) -> str:
    language = _language(name := code.partition("-")[0])
    return str((language.macro() or language).name) if language else name


def _language(name: str) -> Any:
    from iso639 import Lang
    from iso639.exceptions import DeprecatedLanguageValue, InvalidLanguageValue

    with suppress(InvalidLanguageValue):
        try:
            return Lang(name if len(name) <= 3 else name.title())
        except DeprecatedLanguageValue as error:
            return Lang(error.change_to) if error.change_to else None
    return None

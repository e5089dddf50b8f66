"""What pydantic finds wrong with a value, in plain words."""

from collections.abc import Mapping
from typing import Any

# By pydantic's type of error, or by that type's first word.
WANTED = {
    "missing": "it is missing; give it",
    "int": "give a whole number",
    "float": "give a number",
    "finite": "give a number",
    "bool": "give true or false",
    "string": "give text",
    "string_too_long": "give at most {max_length:,} characters",
    "string_too_short": "give {min_length:,} or more characters",
    "string_pattern_mismatch": "it should match pattern {pattern}",
    "greater_than": "give more than {gt:,.12g}",
    "greater_than_equal": "give {ge:,.12g} or more",
    "less_than": "give less than {lt:,.12g}",
    "less_than_equal": "give at most {le:,.12g}",
    "multiple_of": "give a multiple of {multiple_of}",
    "literal": "give {expected}",
    "enum": "give {expected}",
    "list": "give a list",
    "tuple": "give a list",
    "too_long": "give at most {max_length:,} of them",
    "too_short": "give {min_length:,} or more of them",
    "dict": "give keys with their values",
    "model": "give keys with their values",
    "datetime": "give a date such as 2026-01-31",
    "json": "give well-formed JSON",
}


def in_plain_words(problem: Mapping[str, Any]) -> str:
    """A validator of ours has its own words already."""
    wanted = WANTED.get(problem["type"]) or WANTED.get(problem["type"].partition("_")[0])
    words = wanted.format_map(problem.get("ctx", {})) if wanted else problem["msg"].removeprefix("Value error, ")
    given = problem.get("input")
    is_quotable = isinstance(given, int | float) or (isinstance(given, str) and problem["type"] != "string_too_long")
    return f"{words}, not {given!r}" if is_quotable else str(words)

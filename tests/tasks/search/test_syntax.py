"""What in a typed query is an operator, what is text, and what is refused."""

import pytest

from reelmill import InputError
from reelmill.tasks.search.query import ObjectFilter, Query, QueryStep

UNKNOWN = ["rights:cleared", "-rights:cleared", 'Rights:"all cleared"', "(year:2020)", "size:>5", "in:/a", "by:@ann"]


@pytest.mark.parametrize("term", [*UNKNOWN, "größe:3", "file_type:mp4", "objects:dog", 'by:"never closed'])
@pytest.mark.parametrize("query", ["a man {}", "{} a man", "a dog >>{}", 'a 5" nail {} a 6" one'])
def test_an_unknown_operator_is_refused_with_those_that_exist(query, term):
    with pytest.raises(InputError, match=r"no operator.*like:, colour:, object:, said:.*in quotes"):
        Query(q=query.format(term)).parsed()


@pytest.mark.parametrize("term", [*UNKNOWN, "-object:dog", "said:"])
def test_the_quoting_that_an_error_advises_makes_text(term):
    with pytest.raises(InputError) as refusal:
        Query(q=f"a man {term}").parsed()
    advised = f"a man {str(refusal.value).partition('in quotes: ')[2]}"
    assert Query(q=advised).parsed() == [QueryStep(text=advised)]


@pytest.mark.parametrize("query", ["object:", "object: dog", 'said:""', 'said:" "', 'said:"open', "Color:@left"])
def test_an_operator_needs_a_value(query):
    with pytest.raises(InputError, match="needs a value"):
        Query(q=f"a man {query}").parsed()


def test_an_operator_cannot_be_negated():
    with pytest.raises(InputError, match="cannot be negated"):
        Query(q="a man -object:dog").parsed()


@pytest.mark.parametrize(
    "text",
    [
        "a clock at 12:30, 9:15pm or 2026-01-01T12:30",
        "a 16:9 screen, 2.39:1, and John3:16",
        "see https://example.org/a:b?c=d:e and C:\\videos",
        'note: something, and he shouts: "stop" at last:',
        "a smile:) and std::map",
        'a sign "with rights:cleared and object:dog >> on it"',
        "a sign “with like:this >> on it”",
    ],
)
def test_prose_with_colons_stays_text(text):
    assert Query(q=text).parsed() == [QueryStep(text=text)]


def test_operators_are_taken_from_beside_quoted_text():
    assert Query(q='"a:b c" OBJECT:"stop sign" said:“note a:b” like:s3://b/a@2.mp4#1').parsed() == [
        QueryStep(text='"a:b c"', objects=[ObjectFilter(label="stop sign")], said="note a:b", like=["s3://b/a@2.mp4#1"])
    ]


def test_given_sentences_and_logged_queries_stay_text():
    assert [step.text for step in Query.plain("a:b >> object:dog", "said:").parsed()] == ["a:b >> object:dog", "said:"]
    assert [step.text for step in Query(q="a:b >> said: hi").parsed(strict=False)] == ["a:b", "said: hi"]

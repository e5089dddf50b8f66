"""The fields, and how many videos have each value, among those that a query can find."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field as Limits

from reelmill.data_catalog.section import Section
from reelmill.tasks.search import conditions
from reelmill.tasks.search.admitted import Admitted
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.field_values import FieldValues, key_of
from reelmill.tasks.search.metadata_index import Field, as_json
from reelmill.tasks.search.query import Query
from reelmill.tasks.search.required_words import RequiredWords


class FacetOptions(Section):
    field: str = Limits(default="", max_length=500)
    start: str = Limits(default="", max_length=500)
    values: int = Limits(default=10, ge=0, le=10_000)


def facets(engine: Engine, query: Query, *, has_picture: bool = False, **options: Any) -> dict[str, Any]:
    """A sentence or picture ranks every clip, so it changes no count."""
    wanted = FacetOptions.checked(options, "the fields")
    corpus = engine.corpus
    fields = engine.fields
    index = fields.index
    steps = query.parsed(has_picture=has_picture, operators=corpus.text_columns, fields=fields.filterable)
    stretches = Admitted(corpus, query, steps, fields, relative=engine.guest).stretches
    if steps and steps[0].is_required and corpus.size:
        sureness = conditions.sureness(corpus, steps[0], RequiredWords(corpus, steps[0]))
        stretches = stretches & np.logical_or.reduceat(sureness > 0, index.starts)
    names = [fields.require(wanted.field)] if wanted.field else fields.filterable
    return {
        "videos": len(np.unique(index.video_of[stretches])),
        "fields": [_facet(index.field(name), stretches, index.video_of, wanted) for name in names],
    }


def _facet(field: Field, stretches: np.ndarray, video_of: np.ndarray, wanted: FacetOptions) -> dict[str, Any]:
    values = field.values
    admitted = stretches[field.owners]
    codes = field.codes[admitted]
    videos = video_of[field.owners[admitted]]
    facet = {"name": values.field, "type": values.type, "list": field.is_list, "videos": len(np.unique(videos))}
    if values.type in ("number", "date"):
        ends = codes[[values.numbers[codes].argmin(), values.numbers[codes].argmax()]] if len(codes) else None
        facet["low"], facet["high"] = (None, None) if ends is None else as_json(values.distinct.take(ends))
    if values.field == "duration":  # no two are alike
        return facet | {"distinct": 0, "values": []}
    groups = _keys(values).dictionary_encode()
    group_of = groups.indices.to_numpy().astype(np.int64)
    kinds = len(groups.dictionary)
    counts = np.bincount(np.unique(videos * kinds + group_of[codes]) % max(kinds, 1), minlength=kinds)
    if values.type == "text":  # no filter can ask for a ditto mark
        counts *= pc.not_equal(groups.dictionary, "").to_numpy(zero_copy_only=False)
    if start := key_of(wanted.start):
        words = pc.binary_join_element_wise("", groups.dictionary.cast(pa.string()), " ")
        counts *= pc.match_substring(words, f" {start}").to_numpy(zero_copy_only=False)
    found = np.flatnonzero(counts)
    table = pa.table({"videos": counts[found], "key": groups.dictionary.take(found)})
    best = found[pc.sort_indices(table, [("videos", "descending"), ("key", "ascending")]).to_numpy()[: wanted.values]]
    if values.type == "text":
        shown = values.distinct.take(_commonest_spellings(group_of, codes, kinds)[best]).to_pylist()
    else:
        shown = groups.dictionary.take(best).to_pylist()
    counted = zip(shown, counts[best].tolist(), strict=True)
    listed = [{"value": value, "videos": count, "filter": _term(values.field, value)} for value, count in counted]
    return facet | {"distinct": len(found), "values": listed}


def _keys(values: FieldValues) -> pa.Array:
    """Values that one filter finds are counted together. Dates are counted by year."""
    return (
        values.keys if values.type == "text" else pc.year(values.distinct) if values.type == "date" else values.distinct
    )


def _commonest_spellings(group_of: np.ndarray, codes: np.ndarray, kinds: int) -> np.ndarray:
    rarest_first = np.argsort(np.bincount(codes, minlength=len(group_of)), kind="stable")
    spellings = np.zeros(kinds, int)
    spellings[group_of[rarest_first]] = rarest_first
    return spellings


def _term(field: str, value: str | float) -> str:
    """What to add to a query to find those videos."""
    name = field.replace(">>", "_")
    if isinstance(value, str):
        words = re.sub('["“”]', "", value).split()
        return f'{name}:"{" ".join(words)}"'
    return f"{name}:{np.format_float_positional(value, trim='-') if isinstance(value, float) else str(value).lower()}"

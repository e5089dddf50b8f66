"""Ranking and browsing."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse
from pydantic import Field

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.section import Section
from reelmill.models.ranking import som
from reelmill.tasks.search.conditions import rows_of
from reelmill.tasks.search.corpus import CORES
from reelmill.tasks.search.engine import CONTEXT_CLIPS
from reelmill.tasks.search.facets import FacetOptions, facets
from reelmill.tasks.search.query import Hit, Query
from reelmill.web.site import Visit, Visiting

MAX_TOP_OVER_HTTP = 10_000
SEARCHES_AT_ONCE = max(2, CORES // 2)

router = APIRouter(prefix="/api")
# One search keeps the cores busy. More at once would be no faster, and each would hold its own memory.
_searching = ThreadPoolExecutor(SEARCHES_AT_ONCE, "reelmill-request")


@dataclass(frozen=True)
class Question:
    query: Query
    picture: bytes | None
    task_id: str | None


class MapOptions(Section):
    cell: int | None = Field(default=None, ge=0, lt=som.SIDE**2)


async def _question(request: Request) -> Question:
    """From the address, with a picture or a JSON object as the body."""
    return _as_question(*await _keys_and_picture(request))


async def _keys_and_picture(request: Request) -> tuple[dict[str, Any], bytes | None]:
    keys: dict[str, Any] = {key: value for key, value in request.query_params.items() if value and key != "token"}
    body = await request.body() if request.method == "POST" else b""
    picture = None
    if body and not request.headers.get("content-type", "").startswith("application/json"):
        picture = body
    elif body:
        try:
            keys |= dict(json.loads(body).items())
            picture = base64.b64decode(given, validate=True) if (given := keys.pop("picture", None)) else None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError("the body must be a JSON object, with any `picture` in base64") from error
    return keys, picture


def _as_question(keys: dict[str, Any], picture: bytes | None) -> Question:
    task_id = keys.pop("task", None)
    if (query := Query.of(str(keys.pop("q", None) or ""), **keys)).top > MAX_TOP_OVER_HTTP:
        raise InputError(f"top is {query.top:,}; over HTTP, give at most {MAX_TOP_OVER_HTTP:,}")
    return Question(query, picture, task_id and str(task_id))


Asked = Annotated[Question, Depends(_question)]
Given = Annotated[tuple[dict[str, Any], bytes | None], Depends(_keys_and_picture)]


@router.api_route("/search", methods=["GET", "POST"])
def search(visit: Visiting, asked: Asked) -> JSONResponse:
    return JSONResponse(_hits(visit, asked))


@router.api_route("/map", methods=["GET", "POST"])
def as_map(visit: Visiting, given: Given) -> JSONResponse:
    """With `cell`, the clips of that one group."""
    keys, picture = given
    cell = MapOptions.checked({"cell": keys.pop("cell", None)}, "the map").cell
    asked = _as_question(keys, picture)
    if cell is not None:
        return JSONResponse(_searching.submit(visit.engine.map_group, asked.query, picture, cell).result())
    query = asked.query
    fields = visit.engine.fields.filterable
    steps = query.parsed(has_picture=bool(picture), operators=visit.corpus.text_columns, fields=fields)
    if visit.site.tasks.is_logging(asked.task_id) and (steps or query.feedback):
        _hits(visit, asked)
    return JSONResponse(_searching.submit(visit.engine.map, query, picture).result())


@router.api_route("/fields", methods=["GET", "POST"])
def field_counts(visit: Visiting, given: Given) -> JSONResponse:
    keys, picture = given
    wanted = {key: keys.pop(key) for key in FacetOptions.model_fields if key in keys}
    query = _as_question(keys, picture).query
    return JSONResponse(_searching.submit(facets, visit.engine, query, has_picture=bool(picture), **wanted).result())


def _hits(visit: Visit, asked: Question) -> list[Hit]:
    rows, hits = _searching.submit(visit.engine.answer, asked.query, asked.picture).result()
    visit.site.tasks.record(asked.task_id, visit.corpus, asked.query, rows, ["picture"] if asked.picture else [])
    return hits


@router.get("/prompts")
def prompts(visit: Visiting, start: str = "") -> JSONResponse:
    return JSONResponse(visit.engine.prompts(start))


@router.get("/summary")
def summary(visit: Visiting, video: str) -> JSONResponse:
    return JSONResponse(visit.engine.summary(video))


@router.get("/context")
def context(visit: Visiting, video: str, clip: int, around: int = CONTEXT_CLIPS) -> JSONResponse:
    return JSONResponse(visit.engine.context(video, clip, around))


@router.get("/transcript")
def transcript(visit: Visiting, video: str) -> JSONResponse:
    speech = rows_of(visit.corpus, "speech")
    number = visit.corpus.video_numbered(video)
    return JSONResponse(
        speech.filter(speech["video"].to_numpy() == number).select(["start_s", "end_s", "text"]).to_pylist()
    )

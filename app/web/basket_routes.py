"""A basket of marked spans, as an edit list or as cut files."""

import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, Annotated
from urllib.parse import quote

from fastapi import APIRouter, Body, HTTPException
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel, Field

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.names import composed
from reelmill.data_catalog.wording import counted
from reelmill.tasks.export.cut import cut
from reelmill.tasks.export.edit_list import WRITERS, edit_list
from reelmill.tasks.export.events import Span, check_span
from reelmill.tasks.ingest.originals import original
from reelmill.web.site import Visit, Visiting
from reelmill.web.turns import DOWNLOADING

MOST_SPANS = 500
MOST_CUTS = 50
MOST_CUT_S = 600  # in all
MOST_HANDLES_S = 60
LONGEST_STEM_BYTES = 120
FORMATS = [*(suffix.removeprefix(".") for suffix in WRITERS), "zip"]
LIMITS = {"formats": FORMATS, "most_spans": MOST_SPANS, "most_cuts": MOST_CUTS, "most_cut_s": MOST_CUT_S}
TYPES = {"otio": "application/json", "xml": "application/xml", "csv": "text/csv", "zip": "application/zip"}

router = APIRouter(prefix="/api")


class Marked(BaseModel):
    """Other keys are passed over, so a hit will do."""

    video_id: str = Field(max_length=256)
    start_s: float = Field(ge=0, allow_inf_nan=False)
    end_s: float = Field(ge=0, allow_inf_nan=False)


@router.post("/basket.{kind}")
def basket(
    visit: Visiting,
    kind: str,
    spans: Annotated[list[Marked], Body(min_length=1, max_length=MOST_SPANS)],
    handles_s: Annotated[float, Body(ge=0, le=MOST_HANDLES_S)] = 0,
) -> Response:
    if kind not in FORMATS:
        raise HTTPException(404, f"a basket has no such format; the formats are {', '.join(FORMATS)}")
    shown = [_as_shown(visit, number, span) for number, span in enumerate(spans, 1)]
    headers = {"content-disposition": f'attachment; filename="basket.{kind}"'}
    if kind == "zip":
        file = _cut_files(visit, shown, handles_s)
        return StreamingResponse(
            _read_and_closed(file), 200, headers | {"content-length": str(file.tell())}, TYPES[kind]
        )
    with DOWNLOADING:
        data, _ = edit_list(visit.site.store, shown, f".{kind}", "basket", handles_s, visit.corpus.recipe.limits)
        if gone := _gone(visit, shown):
            warning = f"{counted(len(gone), 'file')} could not be read, such as {gone[0]}. Those events have no sound."
            headers["reelmill-warning"] = quote(warning, errors="replace")
    return Response(data, 200, headers, TYPES.get(kind, "text/plain"))


def _as_shown(visit: Visit, number: int, span: Marked) -> Span:
    """With the path and the fields that this caller may see."""
    try:
        hit = visit.hit(span.video_id, int(span.start_s // CLIP_SECONDS))
    except HTTPException as error:
        raise InputError(f"span {number}: its video is no longer in the catalog; take it out of the basket") from error
    duration_s = visit.duration_s(span.video_id)
    check_span({"path": f"span {number}, {hit['path']}", "duration_s": duration_s}, span.start_s, span.end_s)
    return Span(span.video_id, span.start_s, min(span.end_s, duration_s), hit["path"], metadata=hit["metadata"])


def _gone(visit: Visit, spans: Sequence[Span]) -> list[str | None]:
    gone = []
    for video_id, path in {span.video_id: span.path for span in spans}.items():
        try:
            original(visit.site.store, video_id)
        except InputError:
            gone.append(path)
    return gone


def _cut_files(visit: Visit, spans: Sequence[Span], handles_s: float) -> IO[bytes]:
    """A ZIP in a file with no name, so that nothing is left if the download breaks off."""
    times = [(max(0, s.start_s - handles_s), min(s.end_s + handles_s, visit.duration_s(s.video_id))) for s in spans]
    total_s = sum(end_s - start_s for start_s, end_s in times)
    if len(spans) > MOST_CUTS or total_s > MOST_CUT_S:
        raise InputError(
            f"the basket has {counted(len(spans), 'span')} and {total_s:,.0f} s, and cut files take {MOST_CUTS} "
            f"and {MOST_CUT_S} s at once; take some out, or download an edit list"
        )
    with DOWNLOADING, tempfile.TemporaryDirectory() as folder, ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile())
        with zipfile.ZipFile(file, "w") as archive:
            for number, (span, own) in enumerate(zip(spans, times, strict=True), 1):
                made = cut(visit.site.store, span.video_id, own, Path(folder, "cut.mp4"), visit.corpus.recipe.limits)
                archive.write(made["out"], _file_name(number, span.path or "", made["timecode"]))
        on_failure.pop_all()
    return file


def _file_name(number: int, path: str, timecode: str) -> str:
    """One that every system can unpack, and that no shell reads anything into."""
    stem = re.sub(r"[^\w-]+", "_", composed(PurePosixPath(path).stem)).strip("_")
    short = stem.encode()[:LONGEST_STEM_BYTES].decode(errors="ignore") or "video"
    return f"{number:02d}_{short}_{re.sub('[:;]', '-', timecode)}.mp4"


def _read_and_closed(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while block := file.read(1024**2):
            yield block

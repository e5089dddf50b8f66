"""The wide benchmark's rows for what goes into an edit or a player. The film lasts 80 s, or 800."""

import itertools
from functools import partial

from services import served
from wide_archives import extracted
from wide_rows import Bench

from reelmill import Catalog

SENTENCE = "a man in a barber's chair"
X264 = ["-c:v", "libx264", "-preset", "veryfast"]
SMALL = ["-vf", "scale=640:-2", *X264, "-crf", 26]


def edit_lists(bench: Bench) -> None:
    """The film has no `shots` table, so the cuts around each hit are found in the file."""
    catalog, where, video, source = _film(bench)
    top = 3 * bench.size
    around = [(max(0, hit["start_s"] - 1), 4) for hit in catalog.search(SENTENCE, top=top)]
    inputs = [word for start_s, length_s in around for word in ("-ss", start_s, "-t", length_s, "-i", source)]
    maps = [word for number in range(top) for word in ("-map", f"{number}:v")]
    bench.compare(
        f"search --out, {top} hits",
        command=["search", SENTENCE, "--top", top, "--out", bench.work / "list.otio", *where],
        python=lambda: catalog.search(SENTENCE, top=top, out=bench.work / "list.otio"),
        beside={"limit: ffmpeg decodes 4 s at each": _ffmpeg(*inputs, *maps, "-f", "null", "-")},
        warm=True,
    )
    spans = [{"video_id": video, "start_s": 1.5 * n, "end_s": 1.5 * n + 1} for n in range(50 * bench.size)]
    with served(where[1]) as client:
        for kind in ("otio", "edl", "xml", "csv"):
            bench.compare(
                f"{len(spans)} spans as .{kind}",
                python=partial(catalog.edit_list, spans, bench.work / f"list.{kind}"),
                http=partial(client.post, f"/api/basket.{kind}", json={"spans": spans}),
                beside={"limit: ffprobe": ["ffprobe", source]},
                warm=True,
            )


def cuts(bench: Bench) -> None:
    catalog, where, video, source = _film(bench)
    span = {"start_s": 21.3, "end_s": 21.3 + 3 * bench.size}
    out = bench.work / "cut.mp4"
    with served(where[1]) as client:
        client.get("/api/search", params={"q": SENTENCE})
        bench.compare(
            f"cut of {3 * bench.size} s",
            command=["cut", video, "--start", span["start_s"], "--end", span["end_s"], "--out", out, *where],
            python=lambda: catalog.cut(video, start=span["start_s"], end=span["end_s"], out=out),
            http=lambda: client.post("/api/basket.zip", json={"spans": [{"video_id": video, **span}]}),
            beside={
                "ffmpeg": _ffmpeg("-ss", span["start_s"], "-to", span["end_s"], "-i", source, *X264, "-crf", 15, out)
            },
        )


def posters(bench: Bench) -> None:
    """ffmpeg is told the span, which reelmill has to choose."""
    catalog, where, video, source = _film(bench)
    numbers = itertools.count()  # a server keeps what it has rendered
    filters = {
        "jpg": ["-vf", "thumbnail", "-frames:v", 1],
        "webp": ["-vf", "fps=12,scale=480:-2"],
        "gif": ["-vf", "fps=10,scale=320:-2,split[a][b];[a]palettegen[p];[b][p]paletteuse"],
    }
    pieces_s = catalog.thumbnail(video, SENTENCE, out=bench.work / "thumbnail.mp4")["pieces_s"]
    span = ["-ss", pieces_s[0][0], "-t", sum(end_s - start_s for start_s, end_s in pieces_s)]
    with served(where[1]) as client:
        client.get("/api/search", params={"q": SENTENCE})
        for kind, options in filters.items():
            out = bench.work / f"thumbnail.{kind}"
            route = f"/api/videos/{video}/thumbnail.{kind}"
            bench.compare(
                f"thumbnail as .{kind}",
                command=["thumbnail", video, SENTENCE, "--out", out, *where],
                python=partial(catalog.thumbnail, video, SENTENCE, out=out),
                http=lambda route=route: client.get(route, params={"q": SENTENCE + " " * next(numbers)}),
                beside={"ffmpeg": _ffmpeg(*span, "-i", source, "-an", *options, out)},
                warm=True,
            )


def playing(bench: Bench) -> None:
    _, where, video, source = _film(bench)
    out = bench.work / "converted.mp4"
    with served(where[1]) as client:
        client.get("/api/search", params={"q": SENTENCE})

        def row(name: str, route: str, beside: dict, **options) -> None:
            numbers = itertools.count(5)  # a server keeps what it has converted
            get = lambda: client.get(f"/api/videos/{video}{route.format(next(numbers))}", **options)  # noqa: E731
            bench.compare(name, http=get, beside=beside, warm=True)

        least = {"limit: /healthz": lambda: client.get("/healthz")}
        row("a video's facts", "?clip={}", {"ffprobe": ["ffprobe", source]})
        row("a keyframe", "/keyframes/{}", least)
        row("1 MB of the original", "/original", least, headers={"range": "bytes=0-999999"})
        row("a segment", "/segments/{}", {"ffmpeg": _ffmpeg("-ss", 28, "-t", 4, "-i", source, *SMALL, out)})
        row("an excerpt", "/excerpt?start_s={}", {"ffmpeg": _ffmpeg("-ss", 7, "-t", 10, "-i", source, *SMALL, out)})
        bench.compare(
            "a visual task",
            http=lambda: client.post("/api/tasks", json={"kind": "visual"}),
            beside={"ffmpeg": _ffmpeg("-ss", 7, "-t", 20, "-i", source, "-an", *SMALL, out)},
        )


def _film(bench: Bench):
    catalog = Catalog(folder := extracted(bench, "film"))
    (hit,) = catalog.search(SENTENCE, top=1)
    return catalog, ["--catalog", folder], hit["video_id"], hit["path"]


def _ffmpeg(*arguments) -> list:
    return ["ffmpeg", "-v", "error", "-nostdin", "-y", *arguments]


CASES = [edit_lists, cuts, posters, playing]

"""The wide benchmark's rows for the flows, and for search."""

import itertools
import sys

from services import deployments, served
from wide_archives import extracted
from wide_rows import Bench, timed

from reelmill import Catalog

EMPTY_FLOW = "import prefect; prefect.flow(lambda: None, name='empty')()"


def flows(bench: Bench) -> None:
    videos, folder, captions = _captioned(bench)
    catalog = Catalog(copy := str(bench.copy(folder, "flows")))
    where = ["--catalog", copy]
    (recipe := bench.work / "scored.yaml").write_text(f"benchmarks: [{{name: own, captions: {captions}}}]")
    films = str(bench.archive("h264_1080p"))
    settings = {"text": "bow", "epochs": 3, "min_count": 1}
    catalog.run(recipe=recipe)  # the captions are encoded once, and kept
    training = ["--captions", captions, "--text", "bow", "--epochs", 3, "--min-count", 1]
    bench.row("an empty Prefect flow", f"command {timed([sys.executable, '-c', EMPTY_FLOW])}")
    with deployments(bench.work) as deployed:
        bench.compare(
            "run on h264_1080p",
            command=["run", films, "--catalog", bench.fresh("by-command")],
            python=lambda: Catalog(bench.fresh("by-python")).run(films),
            deployment=lambda: deployed("catalog/nightly", sources=[films], catalog=str(bench.fresh("deployed"))),
        )
        bench.compare(
            "run with nothing to do",
            command=["run", videos, "--catalog", folder],
            python=lambda: Catalog(folder).run(videos),
            deployment=lambda: deployed("catalog/nightly", sources=[videos], catalog=folder),
        )
        bench.compare(
            "evaluate gate",
            command=["evaluate", "gate", *where],
            python=catalog.evaluate_gate,
            deployment=lambda: deployed("evaluate/evaluate", catalog=copy),
        )
        bench.compare(
            "train w2vvpp",
            command=["train", "w2vvpp", *training, *where],
            python=lambda: catalog.train("w2vvpp", captions=captions, **settings),
            deployment=lambda: deployed("train/model", catalog=copy, labels={"captions": captions}, settings=settings),
        )
    catalog.train("guided-dvtg", captions=captions, epochs=1)  # this too keeps its captions' vectors
    bench.compare(
        "train guided-dvtg",
        command=["train", "guided-dvtg", "--captions", captions, "--epochs", 3, *where],
        python=lambda: catalog.train("guided-dvtg", captions=captions, epochs=3),
    )
    bench.compare(
        "simulate",
        command=["simulate", "--captions", captions, "--strategy", "mixed", "--tasks", 20 * bench.size, *where],
        python=lambda: catalog.simulate(captions, strategies=["mixed"], tasks=20 * bench.size),
    )
    bigfile = bench.archive("published_features")
    bench.compare(
        "import-features",
        command=["import-features", bigfile, "--catalog", bench.fresh("by-command")],
        python=lambda: Catalog(bench.fresh("by-python")).import_features(bigfile),
    )
    bench.compare(
        "use", command=["use", "w2vvpp", "--force", *where], python=lambda: catalog.use("guided-dvtg", force=True)
    )


def queries(bench: Bench) -> None:
    _, folder, captions = _captioned(bench)
    catalog = Catalog(folder)
    out = bench.work / "preview.mp4"
    numbers = itertools.count()
    video = catalog.search("a dog")[0]["video_id"]
    picture = bench.work / "picture.jpg"
    catalog.thumbnail(video, out=picture)

    def new(text: str = "a man cooks") -> str:  # a text's vector is remembered
        return f"{text} {next(numbers)}"

    def other_picture() -> bytes:
        return picture.read_bytes() + new().encode()

    with served(folder) as client:
        client.get("/api/search", params={"q": new()})  # or its start would slow the first case

        def each(name: str, command: list, python, http=None) -> None:
            bench.compare(name, command=[*command, "--catalog", folder], python=python, http=http, warm=True)

        def search(name: str, text: str, method: str = "search", **keys) -> None:
            options = [f"--{key}={value}" for key, value in keys.items()] + ["--map"] * (method == "map")
            each(
                name,
                ["search", new(text), *options],
                lambda: getattr(catalog, method)(new(text), **keys),
                lambda: client.get(f"/api/{method}", params={"q": new(text), **keys}),
            )

        search("search", "a man cooks")
        search("search by video", "a man cooks", by="video")
        search("temporal search", "a man cooks >> a woman eats")
        search("sketch", "colour:red@top a man cooks")
        search("map", "a man cooks", "map")
        bench.compare("limit: encoding a sentence", python=lambda: catalog.embed(new()), warm=True)
        feedback = [{"liked": [f"{video}#0"]}]
        each(
            "feedback",
            ["search", "a dog", "--liked", f"{video}#0"],
            lambda: catalog.search("a dog", feedback=feedback),
            lambda: client.post("/api/search", json={"q": "a dog", "feedback": feedback}),
        )
        each(
            "search by picture",
            ["search", "--image", picture],
            lambda: catalog.search(image=other_picture()),
            lambda: client.post("/api/search", content=other_picture()),
        )
        each("prompts", ["prompts", "be"], lambda: catalog.prompts("be"), lambda: client.get("/api/prompts?start=be"))
        each(
            "browse",
            ["browse", video],
            lambda: catalog.summary(video),
            lambda: client.get(f"/api/summary?video={video}"),
        )
        each(
            "thumbnail as MP4",
            ["thumbnail", video, new(), "--out", out],
            lambda: catalog.thumbnail(video, new(), out=out),
            lambda: client.get(f"/api/videos/{video}/thumbnail.mp4", params={"q": new()}),
        )
        each("status", ["status"], catalog.status, lambda: client.get("/api/status"))
        each("verify", ["verify"], catalog.verify)
        for kind in ("retrieval", "stitched"):
            score = getattr(catalog, f"evaluate_{kind}")
            each(
                f"evaluate {kind}",
                ["evaluate", kind, "--captions", captions, "--no-save"],
                lambda score=score: score(captions, save=False),
            )


def _captioned(bench: Bench) -> tuple[str, str, str]:
    videos = bench.archive("short_files")
    return str(videos), str(extracted(bench, "short_files")), f"{videos}.csv"

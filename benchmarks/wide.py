"""Every feature through each interface, on a small input and a tenfold one: python benchmarks/wide.py WORK [CASE...]"""

import argparse
import itertools
import os
import shutil
import statistics
import sys
import time
from pathlib import Path

import footage
import numpy as np
from measure import NO_TELEMETRY, REELMILL, describe_machine, measure, reelmill
from nightly import PEERS
from services import deployments, served

from reelmill import Catalog
from reelmill.data_catalog.encoder_settings import DEFAULT_MODEL, DEFAULT_REVISION
from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.contract import EncoderId

ARCHIVES = "h264_1080p vp9_1080p hevc_4k h264_4k three_hours short_files fixed_camera screen".split()
CASES = [*ARCHIVES, "objects", "speech", "flows", "queries"]
EMPTY_FLOW = "import prefect; prefect.flow(lambda: None, name='empty')()"


class Bench:
    def __init__(self, work: Path, size: int, peer_limit_s: float) -> None:
        self.work = work
        self.size = size
        self.peer_limit_s = peer_limit_s

    def archive(self, name: str) -> Path:
        folder = self.work / "archives" / f"{name}-{self.size}"
        if not (made := Path(f"{folder}.made")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            getattr(footage, name)(folder, self.size)
            made.touch()
        return folder

    def fresh(self, name: str) -> Path:
        shutil.rmtree(folder := self.work / f"{name}-{self.size}", ignore_errors=True)
        return folder

    def extraction(self, name: str) -> None:
        ours = reelmill("run", videos := self.archive(name), "--catalog", self.fresh(name))
        peer = self.beside(ours, "decord_loop.py", videos, self.fresh("peer"), "fp32")
        self.row(name, f"{ours.json['clips']} clips in {ours.seconds:.1f} s, {ours.peak_gib:.2f} GiB", peer)

    def recognition(self, step: str) -> None:
        """Turned on for a catalog that has its features already."""
        reelmill("run", videos := self.archive("talking"), "--catalog", catalog := self.fresh(step))
        (recipe := self.work / f"{step}.yaml").write_text(f"{step}: true")
        ours = reelmill("run", "--recipe", recipe, "--catalog", catalog)
        peer = self.beside(ours, "recognition_loop.py", videos, step)
        self.row(step, f"{ours.seconds:.1f} s, {ours.peak_gib:.2f} GiB", peer)

    def beside(self, ours, script: str, *arguments) -> str:
        if ours.seconds > self.peer_limit_s:
            return "peer not run"
        peer = measure([sys.executable, PEERS / script, *arguments], give_up_s=60 * ours.seconds, may_fail=True)
        return f"peer {peer.seconds:.1f} s ({peer.seconds / ours.seconds:.2f}x)" if peer.finished else "peer failed"

    def captioned(self) -> tuple[str, str, str]:
        videos = self.archive("short_files")
        catalog = self.work / f"short_files-{self.size}"
        if not catalog.exists():
            reelmill("run", videos, "--catalog", catalog)
        return str(videos), str(catalog), f"{videos}.csv"

    def flows(self) -> None:
        videos, folder, captions = self.captioned()
        catalog = Catalog(shutil.copytree(folder, copy := str(self.fresh("flows"))))
        where = ["--catalog", copy]
        (recipe := self.work / "scored.yaml").write_text(f"benchmarks: [{{name: own, captions: {captions}}}]")
        films = str(self.archive("h264_1080p"))
        settings = {"text": "bow", "epochs": 3, "min_count": 1}
        catalog.run(recipe=recipe)  # the captions are encoded once, and kept
        training = ["--captions", captions, "--text", "bow", "--epochs", 3, "--min-count", 1]
        self.row("an empty Prefect flow", f"command {measure([sys.executable, '-c', EMPTY_FLOW]).seconds:.2f} s")
        with deployments(self.work) as deployed:
            self.compare(
                "run on h264_1080p",
                command=["run", films, "--catalog", self.fresh("by-command")],
                python=lambda: Catalog(self.fresh("by-python")).run(films),
                deployment=lambda: deployed("catalog/nightly", sources=[films], catalog=str(self.fresh("deployed"))),
            )
            self.compare(
                "run with nothing to do",
                command=["run", videos, "--catalog", folder],
                python=lambda: Catalog(folder).run(videos),
                deployment=lambda: deployed("catalog/nightly", sources=[videos], catalog=folder),
            )
            self.compare(
                "evaluate gate",
                command=["evaluate", "gate", *where],
                python=catalog.evaluate_gate,
                deployment=lambda: deployed("evaluate/evaluate", catalog=copy),
            )
            self.compare(
                "train w2vvpp",
                command=["train", "w2vvpp", *training, *where],
                python=lambda: catalog.train("w2vvpp", captions=captions, **settings),
                deployment=lambda: deployed(
                    "train/model", catalog=copy, labels={"captions": captions}, settings=settings
                ),
            )
        catalog.train("guided-dvtg", captions=captions, epochs=1)  # this too keeps its captions' vectors
        self.compare(
            "train guided-dvtg",
            command=["train", "guided-dvtg", "--captions", captions, "--epochs", 3, *where],
            python=lambda: catalog.train("guided-dvtg", captions=captions, epochs=3),
        )
        self.compare(
            "simulate",
            command=["simulate", "--captions", captions, "--strategy", "mixed", "--tasks", 20 * self.size, *where],
            python=lambda: catalog.simulate(captions, strategies=["mixed"], tasks=20 * self.size),
        )
        bigfile = self.archive("published_features")
        self.compare(
            "import-features",
            command=["import-features", bigfile, "--catalog", self.fresh("by-command")],
            python=lambda: Catalog(self.fresh("by-python")).import_features(bigfile),
        )
        self.compare(
            "use", command=["use", "w2vvpp", "--force", *where], python=lambda: catalog.use("guided-dvtg", force=True)
        )

    def queries(self) -> None:
        _, folder, captions = self.captioned()
        catalog = Catalog(folder)
        out = self.work / "preview.mp4"
        numbers = itertools.count()
        video = catalog.search("a dog")[0]["video_id"]
        picture = self.work / "picture.jpg"
        catalog.thumbnail(video, out=picture)

        def new(text: str = "a man cooks") -> str:  # a text's vector is remembered
            return f"{text} {next(numbers)}"

        def other_picture() -> bytes:
            return picture.read_bytes() + new().encode()

        with served(folder) as client:
            client.get("/api/search", params={"q": new()})  # or its start would slow the first case

            def each(name: str, command: list, python, http=None) -> None:
                answer = http and (lambda: http().raise_for_status())
                self.compare(name, command=[*command, "--catalog", folder], python=python, http=answer, warm=True)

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
            encoder = load_encoder(EncoderId("siglip", DEFAULT_MODEL, DEFAULT_REVISION))
            least_s = min(seconds_of(lambda: encoder.encode_sentences([new()])) for _ in range(4))
            self.row("limit: encoding a sentence", f"python {least_s:.3f} s")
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
            each(
                "prompts", ["prompts", "be"], lambda: catalog.prompts("be"), lambda: client.get("/api/prompts?start=be")
            )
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

    def compare(self, name: str, *, command: list, warm: bool = False, **calls) -> None:
        """A command always starts cold. `warm` calls are made once first, and then give their median of three."""
        figures = []
        for interface, call in calls.items():
            if call:
                times = [seconds_of(call) for _ in range(4 if warm else 1)]
                figures.append(f"{interface} {np.round(statistics.median(times[-3:]), 3)} s")
        self.row(name, f"command {measure([*REELMILL, *command]).seconds:.2f} s", *figures)

    def row(self, name: str, *figures: str) -> None:
        print(f"| {name} | x{self.size} | {' | '.join(figures)} |", flush=True)


def seconds_of(call) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder, with 6 GB free")
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--peer-limit-s", type=float, default=120, help="no peer is run where reelmill took longer")
    options = parser.parse_args()
    work = options.work.absolute() / "wide"
    os.environ["PREFECT_HOME"] = str(work / "prefect")
    os.environ.update(NO_TELEMETRY, PREFECT_SERVER_ANALYTICS_ENABLED="false")
    describe_machine()
    reelmill("run", footage.DATA / "formats" / "vp9.webm", "--catalog", Bench(work, 0, 0).fresh("warm-up"))
    for size, case in itertools.product(options.sizes, options.cases):
        bench = Bench(work, size, options.peer_limit_s)
        if case in ARCHIVES:
            bench.extraction(case)
        elif case in ("objects", "speech"):
            bench.recognition(case)
        else:
            getattr(bench, case)()


if __name__ == "__main__":
    main()

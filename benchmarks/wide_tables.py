"""The wide benchmark's rows for metadata, words, export and monitoring, in a made-up catalog of 500 videos, or 5,000.

Each video lasts two minutes. It has a row of metadata and four of segments, and a subtitle file of 30 of MSR-VTT's
captions.
"""

import itertools
import sys
from pathlib import Path

import av
import duckdb
import numpy as np
import pandas as pd
import synthetic
from footage import MSRVTT
from measure import REELMILL, reelmill
from services import served
from wide_rows import Bench

from reelmill import Catalog

VIDEOS = 500
CLIPS = 60
CUES = 30
PHRASE = "playing a video game"
FILTERS = "rights:cleared aired:1990..2009"


def ingest(bench: Bench) -> None:
    bare = _bare(bench)
    idle = {"limit: a run with nothing to do": [*REELMILL, "run", bare / "archive", "--catalog", bare / "catalog"]}
    given = {"metadata": {"metadata": bare / "metadata.csv"}, "subtitles": {"recipe": "default"}}
    for name, options in given.items():
        catalog = Catalog(bench.copy(bare / "catalog", "by-python"))
        flags = [f"--{key}={value}" for key, value in options.items()]
        bench.compare(
            f"run with {name}",
            command=["run", bare / "archive", *flags, "--catalog", bench.copy(bare / "catalog", "by-command")],
            python=lambda catalog=catalog, options=options: catalog.run(bare / "archive", **options),
            beside=idle if name == "metadata" else {"limit: PyAV only reads them": lambda: _read_cues(bare)},
        )


def words(bench: Bench) -> None:
    """DuckDB only finds the rows, in the same Parquet files, and ranks nothing."""
    catalog = Catalog(folder := _full(bench))
    where = ["--catalog", folder]
    numbers = itertools.count()
    video = catalog.search("a dog")[0]["video_id"]

    def sql(query: str):
        for table in ("speech", "metadata"):
            query = query.replace(f"FROM {table}", f"FROM '{folder}/{table}/*.parquet'")
        return lambda: duckdb.sql(query).fetchall()

    with served(folder) as client:
        client.get("/api/search", params={"q": "a dog"})

        def search(name: str, query: str, beside: dict) -> None:
            def new() -> str:  # a text's vector is remembered
                return query.format(next(numbers))

            bench.compare(
                name,
                command=["search", new(), *where],
                python=lambda: catalog.search(new()),
                http=lambda: client.get("/api/search", params={"q": new()}),
                beside=beside,
                warm=True,
            )

        embed = {"limit: embed": lambda: catalog.embed(f"a man cooks {next(numbers)}")}
        search("search, with titles and speech", "a man cooks {}", embed)
        search("search with filters", f"a man cooks {{}} {FILTERS}", embed)
        cleared = "SELECT * FROM metadata WHERE rights = 'cleared' AND year(aired) BETWEEN 1990 AND 2009 LIMIT 10"
        search("filters alone", FILTERS, {"DuckDB": sql(cleared)})
        said = f"SELECT video_id, start_s FROM speech WHERE lower(text) LIKE '%{PHRASE}%'"
        search("said:", f'said:"{PHRASE}"', {"DuckDB": sql(said)})
        counts = "SELECT count(DISTINCT video_id) FROM metadata GROUP BY GROUPING SETS (title, programme, rights)"
        bench.compare(
            "fields",
            command=["fields", *where],
            python=catalog.fields,
            http=lambda: client.get("/api/fields"),
            beside={"DuckDB": sql(counts)},
            warm=True,
        )
        bench.compare(
            "transcript",
            http=lambda: client.get("/api/transcript", params={"video": video}),
            beside={"DuckDB": sql(f"SELECT start_s, text FROM speech WHERE video_id = '{video}'")},
            warm=True,
        )


def export(bench: Bench) -> None:
    catalog = Catalog(folder := _full(bench))
    last_run = catalog.export(out := bench.fresh("export"))["run_id"]
    tables = [table.name for table in out.iterdir() if (folder / table.name).is_dir()]

    def by_duckdb() -> None:
        (copy := bench.fresh("peer")).mkdir()
        for table in tables:
            duckdb.sql(f"COPY (FROM '{folder}/{table}/**/*.parquet') TO '{copy}/{table}.parquet' (COMPRESSION zstd)")

    for after in (None, last_run):
        bench.compare(
            "export --after the last run" if after else "export",
            command=["export", bench.fresh("by-command"), *(["--after", after] if after else []), "--catalog", folder],
            python=lambda after=after: catalog.export(bench.fresh("by-python"), after=after),
            beside={"limit: status": [*REELMILL, "status", "--catalog", folder]} if after else {"DuckDB": by_duckdb},
        )


def monitoring(bench: Bench) -> None:
    catalog = Catalog(folder := _full(bench))
    bench.compare(
        "--version", command=["--version"], beside={"limit: importing Typer": [sys.executable, "-c", "import typer"]}
    )
    with served(folder) as client:
        report = client.get("/api/status").json()["runs"][0]["report"]
        for route in ("metrics", "api/status", report):
            beside = {"limit: /healthz": lambda: client.get("/healthz"), "limit: status": catalog.status}
            bench.compare(f"/{route}", http=lambda route=route: client.get(route), beside=beside, warm=True)


def _read_cues(bare: Path) -> None:
    for file in bare.glob("archive/*/*.srt"):
        with av.open(file) as container:
            for packet in container.demux():
                packet.decode()


def _bare(bench: Bench) -> Path:
    """Its `catalog` has read neither the subtitle files in `archive`, nor `metadata.csv`."""

    def make(folder: Path) -> None:
        count = VIDEOS * bench.size
        random = np.random.default_rng(0)
        captions = pd.read_csv(MSRVTT / "captions.csv").caption.to_numpy()
        synthetic.fill(folder / "catalog", folder / "archive", count, CLIPS, 2000)
        files = sorted(folder.glob("archive/*/*.mp4"))
        for file in files:
            times = [f"00:{n // 15:02d}:{n % 15 * 4:02d},000" for n in range(CUES + 1)]
            cues = enumerate(random.choice(captions, CUES))
            file.with_suffix(".srt").write_text(
                "".join(f"{n + 1}\n{times[n]} --> {times[n + 1]}\n{c}\n\n" for n, c in cues)
            )
        whole = {
            "File": [file.name for file in files],
            "Title": random.choice(captions, count),
            "Programme": [f"Programme {number}" for number in random.integers(100, size=count)],
            "Rights": random.choice(["cleared", "restricted"], count),
            "Aired": pd.Timestamp("1970-01-01") + pd.to_timedelta(random.integers(20_000, size=count), "D"),
        }
        segments = [
            {"File": name, "Start": start_s, "End": start_s + 30, "Topic": random.choice(captions)}
            for name in whole["File"]
            for start_s in range(0, 2 * CLIPS, 30)
        ]
        pd.concat([pd.DataFrame(whole), pd.DataFrame(segments)]).to_csv(folder / "metadata.csv", index=False)
        (recipe := folder / "bare.yaml").write_text("subtitles: false")
        reelmill("run", folder / "archive", "--recipe", recipe, "--catalog", folder / "catalog")

    return bench.kept("catalogs/bare", make)


def _full(bench: Bench) -> Path:
    def make(folder: Path) -> None:
        bare = _bare(bench)
        bench.copy(bare / "catalog", "catalogs/full")
        reelmill("run", bare / "archive", "--recipe=default", "--metadata", bare / "metadata.csv", "--catalog", folder)

    return bench.kept("catalogs/full", make)


CASES = [ingest, words, export, monitoring]

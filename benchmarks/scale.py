"""What a large catalog costs a run: with nothing to do, and with ten videos to add."""

import argparse
import shutil
from pathlib import Path

from measure import DATA, describe_machine, reelmill
from synthetic import fill


def add_ten(archive: Path) -> None:
    (archive / "new").mkdir(parents=True)
    for path in sorted((DATA / "msrvtt" / "videos").iterdir())[-10:]:
        shutil.copyfile(path, archive / "new" / path.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder, with 12 GB free")
    parser.add_argument("--files", type=int, nargs="+", default=[10_000, 100_000])
    options = parser.parse_args()
    describe_machine()
    for files in (0, *options.files):
        folder = options.work / f"scale-{files}"
        shutil.rmtree(folder, ignore_errors=True)
        command = ("run", folder / "archive", "--catalog", folder / "catalog")
        report = f"{files} files:"
        if files:
            fill(folder / "catalog", folder / "archive", files, clips=8, jpeg_bytes=8000)
            first = reelmill(*command)
            idle = reelmill(*command)
            assert (first.json["thumbnails"], idle.json["skipped"]) == (files, files)
            report += (
                f" all thumbnails {first.seconds:.1f} s, nothing to do {idle.seconds:.1f} s in {idle.peak_gib:.2f} GiB,"
            )
        add_ten(folder / "archive")
        adding = reelmill(*command)
        assert adding.json["processed"] == 10
        parquet = len(list((folder / "catalog").rglob("*.parquet")))
        print(
            f"{report} ten more {adding.seconds:.1f} s in {adding.peak_gib:.2f} GiB, {parquet} Parquet files",
            flush=True,
        )
        shutil.rmtree(folder)

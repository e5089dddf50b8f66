"""Every feature through each interface, on a small input and a tenfold one, beside a peer or a limit.

Each figure is in seconds, with the CPU seconds of all its processes in brackets. The peers of `speech` and `shots` need
the environments of speech.py and shots.py: WORK/peer, and the Python that $SCENEDETECT_PYTHON names.
"""

import argparse
import compileall
import itertools
import os
from functools import partial
from pathlib import Path

import footage
import wide_archives
import wide_editing
import wide_flows
import wide_tables
from measure import NO_TELEMETRY, describe_machine
from wide_rows import Bench, adopt_orphans

import reelmill


def each(function, names: str) -> dict:
    return {name: partial(function, name=name) for name in names.split()}


SECTIONS = {
    "formats": each(wide_archives.extraction, "h264_1080p vp9_1080p hevc_4k h264_4k fixed_camera screen"),
    "long": {**each(wide_archives.extraction, "three_hours short_files"), "cores": wide_archives.cores},
    "steps": each(wide_archives.step, "shots previews ocr speech objects"),
    "tables": {case.__name__: case for case in wide_tables.CASES},
    "editing": {case.__name__: case for case in wide_editing.CASES},
    "flows": {"flows": wide_flows.flows},
    "queries": {"queries": wide_flows.queries},
}


def main() -> None:
    cases = {name: case for section in SECTIONS.values() for name, case in section.items()}
    listed = "; ".join(f"{name} ({', '.join(section)})" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder, with 6 GB free")
    parser.add_argument("chosen", nargs="*", choices=[*SECTIONS, *cases], metavar="SECTION|CASE", help=listed)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--peer-limit-s", type=float, default=120, help="no peer is run where reelmill took longer")
    options = parser.parse_args()
    work = options.work.absolute() / "wide"
    os.environ["PREFECT_HOME"] = str(work / "prefect")
    os.environ.update(NO_TELEMETRY, PREFECT_SERVER_ANALYTICS_ENABLED="false")
    compileall.compile_dir(Path(reelmill.__file__).parent, quiet=1)  # as pip does, and has done for the peers
    adopt_orphans()
    describe_machine()
    # This converts the model, makes Prefect's database, and starts the server that the calls from Python share.
    reelmill.Catalog(Bench(work, 0, 0).fresh("warm-up")).run(footage.DATA / "formats" / "vp9.webm")
    names = [name for chosen in options.chosen or SECTIONS for name in SECTIONS.get(chosen, [chosen])]
    for size, name in itertools.product(options.sizes, names):
        cases[name](Bench(work, size, options.peer_limit_s))


if __name__ == "__main__":
    main()

"""How long each quick command takes from a cold start, on a catalog of your choice."""

import argparse
import statistics
import tempfile

from measure import REELMILL, describe_machine, measure, reelmill

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog")
    where = ("--catalog", parser.parse_args().catalog)
    describe_machine()
    video = reelmill("search", "a dog", *where).json[0]["video_id"]
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "--help": ["--help"],
            "status": ["status", *where],
            "search": ["search", "a dog on a beach", *where],
            "search --by video": ["search", "a dog on a beach", "--by", "video", *where],
            "thumbnail --out .mp4": ["thumbnail", video, "a dog", "--out", f"{folder}/out.mp4", *where],
        }
        for name, arguments in commands.items():
            print(f"{name}: {statistics.median(measure([*REELMILL, *arguments]).seconds for _ in range(3)):.2f} s")

"""The examples in the README and the docs."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]


def blocks_in(page, language, having=""):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)
    return [block for block in blocks if having in block]


def commands_in(page, having=""):
    """The arguments of each reelmill command."""
    lines = "".join(blocks_in(page, "sh", having)).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("reelmill ")]

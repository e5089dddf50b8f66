"""The Prefect deployments, for an installation that has no copy of the repository."""

from importlib import resources
from pathlib import Path

from reelmill.data_catalog.errors import InputError
from reelmill.scoring import Location


def init(folder: Location = ".") -> dict[str, str]:
    """Write the `prefect.yaml` that `prefect deploy` reads."""
    text = resources.files("reelmill.flows").joinpath("prefect.yaml").read_bytes()
    target = Path(folder).expanduser().absolute() / "prefect.yaml"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(text)
    elif target.read_bytes() != text:
        raise InputError(f"{target}: it holds deployments of your own, and would be overwritten; give another folder")
    return {"path": str(target)}

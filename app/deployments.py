"""The Prefect deployments, for an installation that has no copy of the repository, and their alerts."""

import re
from importlib import resources
from pathlib import Path

from reelmill.data_catalog.constants import NIGHTLY, OVERDUE_HOURS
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


def alert(webhook: str, *, deployment: str = NIGHTLY, overdue_hours: float = OVERDUE_HOURS) -> dict[str, list[str]]:
    """Have Prefect's server post to `webhook` when a run of the deployment fails, crashes or is overdue."""
    from reelmill.flows.runtime.alerts import set_alerts
    from reelmill.tasks.report.health import check_overdue_hours

    check_overdue_hours(overdue_hours)
    if not re.fullmatch(r"https?://[^\s/]+(/\S*)?", webhook):  # it is a secret, so the message leaves it out
        raise InputError("the webhook is no URL; give one that starts with https://")
    return {"automations": set_alerts(webhook, deployment, overdue_hours)}

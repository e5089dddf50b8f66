"""The commands for whoever keeps the nightly job running."""

from typing import Annotated

import typer

import reelmill
from reelmill.cli.output import JsonOption, OverdueOption, option, print_json, say
from reelmill.data_catalog.constants import NIGHTLY, OVERDUE_HOURS


def alert(
    webhook: Annotated[str, typer.Argument(envvar="REELMILL_WEBHOOK", help="The URL to post to.")],
    deployment: Annotated[str, option("FLOW/NAME", "The deployment to watch.")] = NIGHTLY,
    overdue_hours: OverdueOption = OVERDUE_HOURS,
    as_json: JsonOption = False,
) -> None:
    """Have Prefect call a webhook when a night fails, crashes or is missed.

    Example: reelmill alert https://chat.example.com/hooks/abc
    """
    result = reelmill.alert(webhook, deployment=deployment, overdue_hours=overdue_hours)
    if as_json:
        print_json(result)
    else:
        say(f"Prefect has these automations now: {', '.join(result['automations'])}.")
        say(f"To try the webhook, start a run that fails at once: prefect deployment run {deployment} -p catalog=none")

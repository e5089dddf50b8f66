"""The commands for whoever keeps the nightly job running."""

from collections import Counter
from itertools import groupby
from operator import itemgetter
from typing import Annotated

import typer

import reelmill
from reelmill.cli.live import run_flow
from reelmill.cli.output import CatalogOption, JsonOption, OverdueOption, option, print_json, say
from reelmill.data_catalog.constants import NIGHTLY, OVERDUE_HOURS
from reelmill.data_catalog.wording import counted


def doctor(
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="SOURCE...", description="Default: the catalog's.")
    ] = None,
    catalog: CatalogOption = "catalog",
    recipe: Annotated[str | None, option("NAME|FILE", "Default: the catalog's own, or else `default`.")] = None,
    images: Annotated[bool, typer.Option("--images", description="Take images too.")] = False,
    scheduler: Annotated[str | None, option("ADDRESS", "Try each worker of this Dask cluster.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Try the models, devices, sources, catalog and Prefect. Exits 1 if any has a fault.

    Example: reelmill doctor ~/videos --catalog catalog
    """
    result = run_flow("doctor", catalog=catalog, sources=sources, recipe=recipe, images=images, scheduler=scheduler)
    if as_json:
        print_json(result)
    else:
        for machine, findings in groupby(result["findings"], itemgetter("machine")):
            say(machine)
            for finding in findings:
                say(f"  {finding['verdict']:8}{finding['check']:9}{finding['detail']}")
        verdicts = Counter(finding["verdict"] for finding in result["findings"])
        say(f"{counted(verdicts['fault'], 'fault')}, {counted(verdicts['warning'], 'warning')}.")
    raise typer.Exit(0 if result["ok"] else 1)


def alert(
    webhook: Annotated[str, typer.Argument(envvar="REELMILL_WEBHOOK", description="The URL to post to.")],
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

"""Prefect automations that call a webhook when a deployment's run fails, falls silent, or does not come."""

from datetime import timedelta
from typing import Any

from prefect.blocks.webhook import Webhook
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.responses import DeploymentResponse
from prefect.events.actions import CallWebhook
from prefect.events.schemas.automations import AutomationCore, EventTrigger
from prefect.exceptions import ObjectNotFound

from reelmill.data_catalog.errors import InputError
from reelmill.flows.runtime.server import configured_client

SILENCE = timedelta(minutes=15)  # five of Prefect's heartbeats
PROBLEMS = ("failed", "silent", "missed")
# A failure may name files. In a code span, and with Slack's three escapes, they mention nobody and link nowhere.
REASON = """(flow_run.state.message or "no reason given") | replace("`", "'") | replace("\\n", " ")
    | replace("&", "&amp;") | replace("<", "&lt;") | replace(">", "&gt;")"""
PAYLOAD = """{%% set url = (flow_run | ui_url) if flow_run and "%(problem)s" != "missed" else none -%%}
{{ {"text": "reelmill: " ~ %(text)s ~ (" " ~ url if url else ""), "problem": "%(problem)s", "url": url} | tojson }}"""


def set_alerts(webhook: str, deployment: str, overdue_hours: float) -> list[str]:
    """The automations' names. Those of an earlier call are replaced."""
    with configured_client() as client:
        found = find_deployment(client, deployment)
        if not found:
            raise InputError(f"{deployment}: Prefect has no such deployment; run `prefect deploy --all` first")
        block = Webhook(url=webhook, headers={"Content-Type": "application/json"})  # type: ignore[arg-type]
        block_id: Any = block.save(f"reelmill-{found.id}", overwrite=True)
        for problem, (text, trigger) in _alerts(found, timedelta(hours=overdue_hours)).items():
            payload = PAYLOAD % {"problem": problem, "text": f"automation.description ~ {text}"}
            automation = AutomationCore(
                name=_automation_name(deployment, problem),
                description=deployment,
                trigger=trigger,
                actions=[CallWebhook(block_document_id=block_id, payload=payload)],
            )
            if earlier := client.read_automations_by_name(automation.name):
                client.update_automation(earlier[0].id, automation)
            else:
                client.create_automation(automation)
    return [_automation_name(deployment, problem) for problem in PROBLEMS]


def are_on(client: SyncPrefectClient, deployment: str) -> bool:
    named = (client.read_automations_by_name(_automation_name(deployment, problem)) for problem in PROBLEMS)
    return all(any(automation.enabled for automation in found) for found in named)


def _automation_name(deployment: str, problem: str) -> str:
    return f"reelmill {deployment} {problem}"


def find_deployment(client: SyncPrefectClient, name: str) -> DeploymentResponse | None:
    if name.count("/") != 1:
        raise InputError(f"{name}: this names no deployment; give its flow and its name, as in catalog/nightly")
    try:
        return client.read_deployment_by_name(name)
    except ObjectNotFound:
        return None


def _alerts(deployment: DeploymentResponse, overdue: timedelta) -> dict[str, tuple[str, EventTrigger]]:
    """By problem: what follows the deployment's name in the message, as a Jinja expression, and when it is sent."""

    def trigger(*, expect: list[str], after: str | None = None, **options: Any) -> EventTrigger:
        return EventTrigger(
            match={"prefect.resource.id": "prefect.flow-run.*"},
            match_related={"prefect.resource.id": f"prefect.deployment.{deployment.id}"},
            expect={f"prefect.flow-run.{event}" for event in expect},
            after={f"prefect.flow-run.{after}"} if after else set(),
            posture="Proactive" if after else "Reactive",  # type: ignore[arg-type]
            **options,
        )

    failures = ["Failed", "Crashed", "TimedOut"]
    return {
        "failed": (f'" " ~ flow_run.state.name | lower ~ ": `" ~ {REASON} ~ "`"', trigger(expect=failures)),
        # Nobody tells Prefect of a run whose worker died with it.
        "silent": (
            '" has stopped sending heartbeats, so its machine may be down."',
            trigger(
                after="heartbeat",
                expect=["heartbeat", "Completed", "Cancelled", *failures],
                within=SILENCE,
                for_each={"prefect.resource.id"},
            ),
        ),
        # Each start opens a new window. With no `for_each`, Prefect also opens one unasked, so the alert repeats.
        "missed": (
            f'" has not started for {overdue.total_seconds() / 3600:g} hours. Check its schedule, its worker, '
            'and whether an earlier run still goes on."',
            trigger(after="Running", expect=["Running"], within=overdue),
        ),
    }

"""Known-item tasks."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException
from fastapi.responses import Response

from reelmill.tasks.export.excerpt import excerpt
from reelmill.tasks.study.scenes import Scene
from reelmill.web.media_routes import KEPT, converted
from reelmill.web.site import Visit, Visiting

Action = Literal["scroll", "play", "summary", "map", "like", "give_up"]
VideoId = Annotated[str, Body(max_length=256)]
Clip = Annotated[int, Body(ge=0, lt=2**31)]

router = APIRouter(prefix="/api/tasks")


@router.post("")
def start(
    visit: Visiting,
    kind: Annotated[Literal["textual", "visual"], Body()],
    key: Annotated[str, Body(max_length=256)] = "",
) -> dict[str, Any]:
    return visit.site.tasks.start(visit.corpus, kind, lambda scene: _rendered(visit, scene), key)


@router.get("/{task_id}")
def state(visit: Visiting, task_id: str) -> dict[str, Any]:
    return visit.site.tasks.state(task_id)


@router.get("/{task_id}/scene")
def scene(visit: Visiting, task_id: str) -> Response:
    attempt, _ = visit.site.tasks.attempt(task_id)
    if attempt.task["kind"] != "visual":
        raise HTTPException(404, "a textual task shows no scene")
    return Response(_rendered(visit, attempt.scene), media_type="video/mp4", headers=KEPT)


@router.post("/{task_id}/actions")
def act(
    visit: Visiting, task_id: str, action: Annotated[Action, Body()], video_id: VideoId = "", clip: Clip = 0
) -> dict[str, Any]:
    with visit.site.tasks.working_on(task_id) as open_task:
        if open_task:
            attempt, time_s = open_task
            attempt.acted(time_s, action, video_id or None, clip if video_id else None)
            attempt.gave_up |= action == "give_up"
    return visit.site.tasks.state(task_id)


@router.post("/{task_id}/submissions")
def submit(visit: Visiting, task_id: str, video_id: VideoId, clip: Clip) -> dict[str, Any]:
    with visit.site.tasks.working_on(task_id) as open_task:
        if not open_task:
            raise HTTPException(409, "the task is over; start another")
        correct = open_task[0].submit(open_task[1], video_id, clip)
    return {"correct": correct, **visit.site.tasks.state(task_id)}


def _rendered(visit: Visit, scene: Scene) -> bytes:
    """Kept from the task's start, so that none of its time goes on rendering."""
    kept = visit.site.scenes
    if not (data := next((data for own, data in kept.copy() if own == scene), None)):
        data = converted(visit, excerpt, scene.video_id, *scene.span_s)
        kept.append((scene, data))
    return data

// A known-item task's panel: starting one, its scene or hints, its clock and its verdicts.

import { playFrom } from "./actions.js";
import { post } from "./api.js";
import { $, el, tell } from "./dom.js";
import { NO_QUESTION } from "./question.js";
import { change, state, watch } from "./state.js";
import { logAction, refreshTask } from "./task.js";
import { clock, counted } from "./wording.js";

const scene = $("task-scene");
let isStarting = false;

const sceneUrl = (task) => `api/tasks/${task.task_id}/scene`;

export function storedTask() {
  try {
    const task = JSON.parse(sessionStorage.task);
    return task?.task_id ? task : null;
  } catch {
    return null;
  }
}

async function startTask(kind) {
  if (isStarting) return;
  isStarting = true;
  try {
    await logAction("give_up");
    change({ task: null, taskProblem: "" });
    const task = await post("tasks", { kind });
    if (kind === "visual") await loadScene(task);
    change({ ...NO_QUESTION, path: "", since: "", until: "", tools: false, task });
    $("q").focus();
  } catch (error) {
    change({ taskProblem: error.message });
    $("task").scrollIntoView({ block: "end" });
  }
  isStarting = false;
}

/** A task whose scene cannot be seen is ended before its clock is shown. */
async function loadScene(task) {
  const isLoaded = await new Promise((resolve) => {
    Object.assign(scene, { onloadedmetadata: () => resolve(true), onerror: () => resolve(false), src: sceneUrl(task) });
  });
  if (isLoaded) return;
  await post(`tasks/${task.task_id}/actions`, { action: "give_up" });
  throw new Error("The scene could not be loaded, so the task did not start. Try another.");
}

function verdict(task) {
  const wrong = task.wrong ? ` Wrong: ${counted(task.wrong, "submission")}, at 10 points each.` : "";
  if (task.solved) return `Right! ${Math.round(task.points)} points.${wrong}`;
  return (task.open ? "Find this scene, and submit a clip of it." : "Not found.") + wrong;
}

watch(["task", "taskProblem"], () => {
  const { task, taskProblem } = state;
  sessionStorage.task = JSON.stringify(task);
  $("task").hidden = !task && !taskProblem;
  document.body.classList.toggle("in-task", Boolean(task?.open));
  scene.hidden = task?.kind !== "visual";
  if (scene.hidden) scene.pause();
  else if (scene.getAttribute("src") !== sceneUrl(task)) scene.src = sceneUrl(task);
  tell($("task-state"), taskProblem || (task ? verdict(task) : ""), Boolean(taskProblem || (task?.wrong && !task.solved)));
  $("task-clock").textContent = task?.open ? `${clock(task.left_s)} left` : "";
  const hints = task?.hints ?? [];
  if (hints.join("") !== $("task-hints").textContent) $("task-hints").replaceChildren(...hints.map((hint) => el("li", {}, hint)));
  $("task-end").textContent = task?.open ? "Give up" : task && !task.solved ? "Show the answer" : "Close";
});

setInterval(refreshTask, 1000);
for (const kind of ["visual", "textual"]) $(`${kind}-task`).onclick = () => startTask(kind);
$("task-end").onclick = () => {
  const { task } = state;
  if (task?.open) return logAction("give_up");
  change({ task: null, taskProblem: "" });
  if (task && !task.solved) playFrom(task.answer);
};

// A known-item task: its scene or hints, its clock and its verdicts. The server keeps the time and the answer.

import { get, post } from "./api.js";
import { $, clock, counted, el, tell } from "./dom.js";

let task = null;
let turn = 0; // an answer that was asked for before the last start is of another task
let ticker = null;
let showAnswer = null;

export const openTaskId = () => (task?.open ? task.task_id : null);

export function logAction(action, hit = null) {
  const about = hit ? { video_id: hit.video_id, clip: hit.clip } : {};
  if (task?.open) update(post(`tasks/${task.task_id}/actions`, { action, ...about }));
}

export async function submit(hit) {
  if (task?.open) await update(post(`tasks/${task.task_id}/submissions`, { video_id: hit.video_id, clip: hit.clip }));
  $("task").scrollIntoView({ block: "end" });
}

export function onTasks({ started, answered }) {
  showAnswer = answered;
  for (const kind of ["visual", "textual"]) {
    $(`${kind}-task`).onclick = async () => {
      logAction("give_up");
      task = null;
      turn += 1;
      if (await update(post("tasks", { kind }))) started();
    };
  }
  $("task-end").onclick = () => {
    if (task?.open) return logAction("give_up");
    if (task && !task.solved) showAnswer(task.answer);
    $("task").hidden = true;
    $("task-scene").pause();
    sessionStorage.removeItem("task");
  };
  if (sessionStorage.task) update(get(`tasks/${sessionStorage.task}`));
}

async function update(answer) {
  const asked = turn;
  try {
    const next = await answer;
    if (asked === turn && (task ?? next).open) show(next);
    return true;
  } catch (error) {
    if (asked !== turn) return false;
    tell($("task-state"), error.message, true);
    if (task && error.cause !== 400) return false; // the server's clock runs on, and so does the polling
    task = null;
    sessionStorage.removeItem("task");
    clearInterval(ticker);
    document.body.classList.remove("in-task");
    $("task").hidden = false;
    $("task-end").textContent = "Close";
    return false;
  }
}

function show(next) {
  if (!task) {
    $("task-scene").hidden = next.kind !== "visual";
    if (next.kind === "visual") $("task-scene").src = `api/tasks/${next.task_id}/scene`;
    clearInterval(ticker);
    ticker = setInterval(() => task?.open && update(get(`tasks/${task.task_id}`)), 1000);
  }
  task = next;
  sessionStorage.task = task.task_id;
  $("task").hidden = false;
  document.body.classList.toggle("in-task", task.open);
  const wrong = task.wrong ? ` Wrong: ${counted(task.wrong, "submission")}, at 10 points each.` : "";
  const verdict = task.solved ? `Right! ${Math.round(task.points)} points.` : task.open ? "Find this scene, and submit a clip of it." : "Not found.";
  tell($("task-state"), verdict + wrong, !task.solved && Boolean(wrong));
  $("task-clock").textContent = task.open ? `${clock(task.left_s)} left` : "";
  $("task-hints").replaceChildren(...task.hints.map((hint) => el("li", {}, hint)));
  $("task-end").textContent = task.open ? "Give up" : task.solved ? "Close" : "Show the answer";
}

// Doing a known-item task. The server keeps its time and its answer.

import { get, post } from "./api.js";
import { $ } from "./dom.js";
import { change, state } from "./state.js";

const UNKNOWN_TASK = 400;
const DOUBLE_CLICK_MS = 1000; // not every double click is reported as one
const submitting = new Set();

export const openTaskId = () => (state.task?.open ? state.task.task_id : null);

export function logAction(action, hit = null) {
  const about = hit ? { video_id: hit.video_id, clip: hit.clip } : {};
  return update((path) => post(`${path}/actions`, { action, ...about }));
}

export async function submit({ video_id, clip }) {
  const key = `${video_id}#${clip}`;
  if (!openTaskId() || submitting.has(key)) return;
  submitting.add(key);
  change({ play: "" });
  await update((path) => post(`${path}/submissions`, { video_id, clip }));
  setTimeout(() => submitting.delete(key), DOUBLE_CLICK_MS);
  $("task").scrollIntoView({ block: "end" });
}

export const refreshTask = () => update(get);

/** Sends a request about the open task, if there is one, and takes the answer unless that task has ended meanwhile. */
async function update(send) {
  const id = openTaskId();
  if (!id) return;
  try {
    const task = await send(`tasks/${id}`);
    if (id === openTaskId() && task.wrong >= state.task.wrong) change({ task, taskProblem: "" });
  } catch (error) {
    // After any other fault the server's clock runs on, and so does the task.
    if (id === openTaskId()) change({ task: error.cause?.status === UNKNOWN_TASK ? null : state.task, taskProblem: error.message });
  }
}

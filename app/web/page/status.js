// The catalog's totals, runs and rejects, and the tools that depend on what it holds.

import { get } from "./api.js";
import { $, clock, counted, el } from "./dom.js";

function table(header, rows) {
  const row = (tag, cells) => el("tr", {}, ...cells.map((cell) => el(tag, {}, String(cell))));
  return el("table", {}, row("th", header), ...rows.map((cells) => row("td", cells)));
}

export async function loadStatus() {
  const status = await get("status");
  const totals = `${counted(status.videos, "video")}, ${clock(status.hours * 3600)} of footage`;
  $("welcome").textContent = `${totals}. For one scene after another, write: a dog >> a beach.`;
  if (status.logs_searches) $("welcome").append(" Searches are logged.");
  $("objects").hidden = !status.objects.length;
  $("object").replaceChildren(...status.objects.map((label) => el("option", {}, label)));
  $("speech").hidden = !status.speech;
  $("textual-task").disabled = !status.textual_tasks;
  $("textual-task").title = status.textual_tasks ? "" : "Start reelmill serve with --tasks FILE of captions";

  const rejected = Object.values(status.rejects).reduce((sum, count) => sum + count, 0);
  const outcome = (run) => [run.outcome, run.outcome === "running" ? run.step : run.failures?.join("; ")].filter(Boolean).join(": ");
  const runs = status.runs.map((run) => [run.run_id.slice(0, 15), run.processed, run.rejected, run.pending, outcome(run)]);
  $("status-body").replaceChildren(
    el("p", {}, `${totals}, in ${counted(status.clips, "clip")}. Missing: ${status.missing}. Recipe: ${status.recipe}.`),
    el("h3", {}, "Last runs"),
    table(["run (UTC)", "processed", "rejected", "pending", "outcome"], runs),
    el("h3", {}, counted(rejected, "rejected file")),
    rejected > status.rejected_files.length ? el("p", {}, `Only the newest of each kind are listed, ${status.rejected_files.length} in all.`) : "",
    rejected ? table(["file", "why"], status.rejected_files.map((file) => [file.path, file.message])) : "",
  );
}

// The catalog's totals, runs and rejects, and the tools that depend on what it holds.

import { get } from "./api.js";
import { $, el, tell } from "./dom.js";
import { state, watch } from "./state.js";
import { clock, counted } from "./wording.js";

const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

const totals = (status) => `${counted(status.videos, "video")}, ${clock(status.hours * 3600)} of footage`;

function table(header, rows) {
  const row = (tag, cells) => el("tr", {}, ...cells.map((cell) => el(tag, {}, cell instanceof Node ? cell : String(cell))));
  return el("table", {}, row("th", header), ...rows.map((cells) => row("td", cells)));
}

function showTools(status) {
  const chosen = $("object").value;
  $("welcome").textContent = `${totals(status)}. For one scene after another, write: a dog >> a beach.`;
  if (status.logs_searches) $("welcome").append(" Searches are logged.");
  $("objects").hidden = !status.objects.length;
  $("object").replaceChildren(...status.objects.map((label) => el("option", { selected: label === chosen }, label)));
  $("speech").hidden = !status.speech;
  $("textual-task").disabled = !status.textual_tasks;
  $("textual-task").title = status.textual_tasks ? "" : "Start reelmill serve with --tasks FILE of captions";
}

function runRow(run) {
  const started = el("time", { dateTime: run.started_at, title: run.run_id }, WHEN.format(new Date(run.started_at)));
  const outcome = [run.outcome, run.outcome === "running" ? run.step : run.failures?.join("; ")].filter(Boolean).join(": ");
  const report = run.report ? el("a", { href: run.report, target: "_blank" }, "Report") : "";
  return [started, run.duration_s === null ? "" : clock(run.duration_s), run.processed, run.rejected, run.pending, outcome, report];
}

function showCatalog(status) {
  const listed = status.rejected_files;
  const rejected = Object.values(status.rejects).reduce((sum, count) => sum + count, 0);
  const reasons = Object.entries(status.rejects).map(([reason, count]) => `${reason}: ${count.toLocaleString("en")}`);
  const cut = `Only the newest of each kind are listed, ${listed.length} in all. The catalog's table of rejects has the other ${rejected - listed.length}.`;
  const parts = [
    el("p", {}, `${totals(status)}, in ${counted(status.clips, "clip")}. Missing: ${status.missing}. Recipe: ${status.recipe}.`),
    el("h3", {}, "Last runs"),
    el("div", { className: "wide" }, table(["started", "took", "processed", "rejected", "pending", "outcome", ""], status.runs.map(runRow))),
    el("h3", {}, counted(rejected, "rejected file")),
    rejected && el("p", {}, reasons.join(", ")),
    rejected > listed.length && el("p", {}, cut),
    rejected && table(["file", "why"], listed.map((file) => [file.path, file.message])),
  ];
  tell($("status-body"), "");
  $("status-body").replaceChildren(...parts.filter(Boolean));
}

export async function loadStatus() {
  try {
    const status = await get("status");
    showTools(status);
    showCatalog(status);
  } catch (error) {
    tell($("status-body"), error.message, true);
  }
}

watch(["panel"], () => {
  if (state.panel === "status") loadStatus();
});

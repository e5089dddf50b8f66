// Starts the page. Each module draws its own part from the state; here is what belongs to the page as a whole.

import { storedBasket } from "./basket.js";
import "./chips.js";
import { $, showDialog } from "./dom.js";
import "./facets.js";
import "./feedback.js";
import "./player.js";
import { hasResults } from "./question.js";
import "./results.js";
import "./search_box.js";
import "./sketch.js";
import { change, SEARCH, start, state, watch } from "./state.js";
import { loadStatus } from "./status.js";
import { storedTask } from "./task_panel.js";
import "./tools.js";

// With the tools open the header is already in its place, so that a first result moves nothing under the pointer.
watch([...SEARCH, "tools", "task", "taskProblem"], () => {
  document.body.classList.toggle("empty", !hasResults());
  document.body.classList.toggle("home", !hasResults() && !state.tools && !state.task && !state.taskProblem);
});

for (const panel of ["basket", "status"]) {
  watch(["panel"], () => showDialog($(panel), state.panel === panel));
  $(`show-${panel}`).onclick = () => change({ panel });
  $(panel).onclose = () => {
    if (!$(panel).open && state.panel === panel) change({ panel: "" });
  };
}
$("player-basket").onclick = () => change({ panel: "basket" });

// A double click's second half would repeat the first, or land on whatever the first has put under the pointer.
function dropSecondClick(event) {
  const { target } = event;
  if (event.detail < 2 || !target.closest("button, .card, video") || target.closest("[data-repeats], .like")) return;
  event.preventDefault();
  event.stopPropagation();
}
document.addEventListener("click", dropSecondClick, { capture: true });

start({ basket: storedBasket(), task: storedTask() });
loadStatus();

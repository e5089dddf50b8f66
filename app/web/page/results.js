// Running the search, and showing its hits as a grid, a map, or one of the map's groups.

import { post, superseding } from "./api.js";
import { card } from "./cards.js";
import { $, tell } from "./dom.js";
import { hasResults, request, TOP } from "./question.js";
import { change, SEARCH, state, watch } from "./state.js";
import { logAction, openTaskId } from "./task.js";
import { counted } from "./wording.js";

const PAGE = 48;
const results = $("results");
const nextSearch = superseding();
let hits = [];

async function search() {
  const signal = nextSearch();
  const isMap = state.view === "map";
  const cell = isMap && state.cell ? { cell: state.cell } : null;
  const asTiles = isMap && !cell;
  results.ariaBusy = true;
  try {
    const found = hasResults() ? await post(isMap ? "map" : "search", { ...request(), ...cell, task: openTaskId() }, signal) : [];
    tell($("message"), hasResults() ? summary(found, asTiles, cell) : "");
    show(found, asTiles);
  } catch (error) {
    if (signal.aborted) return;
    tell($("message"), error.message, true);
    show([], false);
  }
  results.ariaBusy = false;
}

function summary(found, asTiles, cell) {
  if (!found.length) return "Nothing was found. Try fewer conditions.";
  if (asTiles) return counted(found.length, "group");
  if (cell) return `${counted(found.length, "clip")} in this group`;
  return `${found.length === TOP ? "The best " : ""}${counted(found.length, "clip")}`;
}

function show(found, asTiles) {
  const needsFocus = document.activeElement === document.body || results.contains(document.activeElement);
  const wasScrolled = results.getBoundingClientRect().top < 0;
  hits = found;
  $("weak").hidden = !hits[0]?.weak;
  results.classList.toggle("map", asTiles);
  results.replaceChildren();
  showMore(asTiles ? hits.length : PAGE);
  if (state.scroll !== null) scrollBackTo(state.scroll);
  else if (wasScrolled) scrollTo(0, 0);
  if (needsFocus && hasResults()) (cardsInView()[0] ?? results.firstChild ?? results).focus({ preventScroll: true });
}

const hasMore = () => results.children.length < hits.length;

function showMore(count) {
  results.append(...hits.slice(results.children.length).slice(0, count).map(card));
  // Watching anew reports at once if the page is still not full.
  end.disconnect();
  end.observe($("more"));
}

const end = new IntersectionObserver(
  ([entry]) => {
    if (!entry.isIntersecting || !hasMore()) return;
    showMore(PAGE);
    if (scrollY) logAction("scroll");
  },
  { rootMargin: "300px" },
);

function scrollBackTo(top) {
  while (hasMore() && results.offsetTop + results.offsetHeight < top + innerHeight) showMore(PAGE);
  scrollTo(0, top);
}

const cardsInView = () => [...results.children].filter((figure) => figure.getBoundingClientRect().top >= 0);

watch([...SEARCH, "cell", "attempt"], search);
watch(["view"], () => {
  $("as-grid").ariaPressed = state.view !== "map";
  $("as-map").ariaPressed = state.view === "map";
});

$("as-grid").onclick = () => change({ view: "" });
$("as-map").onclick = () => {
  logAction("map");
  change({ view: "map", cell: "" });
};

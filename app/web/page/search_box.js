// The search box, and the words that it suggests.

import { get, superseding } from "./api.js";
import { keyframe } from "./cards.js";
import { $, el, shortcut } from "./dom.js";
import { ask } from "./question.js";
import { change, state, watch } from "./state.js";

const PROMPT_AFTER_MS = 250;
const UNFINISHED = /(?<![\p{L}\p{N}_])["“]\p{L}[\p{L} ]+$|\p{L}{2,}$/u; // an open quote, or else the last word
const box = $("q");
const prompts = $("prompts");
const nextPrompts = superseding();

function dropPrompts() {
  prompts.replaceChildren();
  return nextPrompts();
}

async function suggest(typed, signal) {
  const [start] = typed.match(UNFINISHED) ?? [];
  if (!start || !$("prompting").checked) return;
  const offer = ({ word, insert, hits }) => {
    const onclick = () => {
      box.focus();
      search(typed.slice(0, -start.length) + insert);
    };
    return el("button", { onclick }, word, ...hits.map((hit) => keyframe(hit)));
  };
  const found = await get("prompts", { start }, signal).catch(() => null); // the search itself will tell of a fault
  if (found) prompts.replaceChildren(...found.map(offer));
}

function search(q) {
  dropPrompts();
  ask({ q, attempt: state.attempt + 1 });
}

watch(["draft"], () => {
  if (box.value !== state.draft) box.value = state.draft;
});
watch(["q"], () => {
  document.title = state.q ? `${state.q} - reelmill` : "reelmill";
  dropPrompts();
});

box.oninput = () => {
  change({ draft: box.value });
  const signal = dropPrompts();
  setTimeout(() => signal.aborted || suggest(box.value, signal), PROMPT_AFTER_MS);
};
box.onkeydown = (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  (prompts.firstChild ?? $("results").firstChild)?.focus();
};
prompts.onkeydown = (event) => {
  const { previousSibling: previous, nextSibling: next } = event.target;
  const below = next ?? $("results").firstChild;
  const target = { arrowleft: previous, arrowright: next, arrowup: previous ?? box, arrowdown: below, escape: box }[shortcut(event)];
  if (target === undefined) return;
  event.preventDefault();
  target?.focus();
  if (event.key === "Escape") dropPrompts();
};
$("search").onsubmit = (event) => {
  event.preventDefault();
  search(box.value);
};
document.addEventListener("keydown", (event) => {
  if (shortcut(event) !== "/") return;
  event.preventDefault();
  change({ play: "", panel: "" });
  box.focus();
  box.select();
});

// Searching again with the clips that were liked.

import { $, shortcut } from "./dom.js";
import { change, state, watch } from "./state.js";
import { counted } from "./wording.js";

const MOST_SHOWN = 64;
const MOST_ROUNDS = 20;

function giveFeedback() {
  if (!state.likes.length) return;
  const seen = [...$("results").children].filter((figure) => figure.getBoundingClientRect().top < innerHeight);
  const round = { liked: state.likes, shown: seen.slice(-MOST_SHOWN).map((figure) => figure.dataset.clip) };
  $("rescore").blur(); // it is about to go, and the results take the focus
  change({ q: state.q, feedback: [...state.feedback, round].slice(-MOST_ROUNDS), likes: [] });
}

watch(["likes"], () => {
  $("rescore").hidden = !state.likes.length;
  $("rescore").textContent = `Search again with ${counted(state.likes.length, "like")}`;
});

$("rescore").onclick = giveFeedback;
document.addEventListener("keydown", (event) => {
  if (shortcut(event) === "f" && !state.panel) giveFeedback();
});

// A chip for each part of the search that the box does not show. Pressing one removes that part.

import { clipNamed } from "./api.js";
import { keyframe } from "./cards.js";
import { $, el, redraw } from "./dom.js";
import { change, SEARCH, state, watch } from "./state.js";
import { stepsOf } from "./syntax.js";
import { counted } from "./wording.js";

function chip(label, without, picture = null) {
  const properties = { title: `Remove: ${label}`, dataset: { key: label }, onclick: () => change(without) };
  return el("button", properties, picture, el("span", {}, label), " ×");
}

function sketchChip(cells, step) {
  const label = stepsOf(state.q).length > 1 ? `sketch on step ${step + 1}` : "sketch";
  return Object.keys(cells).length && chip(label, { sketches: state.sketches.with(step, {}) });
}

watch([...SEARCH, "cell"], () => {
  const { like, picture, feedback } = state;
  const chips = [
    state.cell && chip("one group of the map", { cell: "" }),
    like && chip("like a clip", { like: "" }, keyframe(clipNamed(like))),
    picture && chip("like your picture", { picture: null }, el("img", { src: `data:image/jpeg;base64,${picture}`, alt: "" })),
    ...state.sketches.map(sketchChip),
    feedback.length && chip(`${counted(feedback.length, "round")} of feedback`, { feedback: [] }),
    ...["path", "since", "until"].map((key) => state[key] && chip(`${key} ${state[key]}`, { [key]: "" })),
  ];
  redraw($("chips"), chips.filter(Boolean));
});

// The colour sketch: one grid of painted cells for each step of the query.

import { $, el } from "./dom.js";
import { ask, GRID } from "./question.js";
import { state, watch } from "./state.js";
import { stepsOf } from "./syntax.js";

const canvas = $("sketch");
const steps = $("sketch-step");
let stroke = null; // under the pointer, until it is lifted

const cells = () => ({ ...state.sketches[steps.value], ...stroke?.cells });

function draw() {
  const pen = canvas.getContext("2d");
  const width = canvas.width / GRID;
  const height = canvas.height / GRID;
  pen.clearRect(0, 0, canvas.width, canvas.height);
  for (const [cell, colour] of Object.entries(cells())) {
    pen.fillStyle = colour;
    pen.fillRect((cell % GRID) * width, Math.floor(cell / GRID) * height, width, height);
  }
}

/** Paints every cell on the way, since a quick pointer is reported only now and then. */
function paintTo({ clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  const to = { x: (GRID * (clientX - box.left)) / box.width, y: (GRID * (clientY - box.top)) / box.height };
  const from = stroke.end ?? to;
  const dabs = Math.ceil(4 * Math.hypot(to.x - from.x, to.y - from.y)) || 1;
  for (let dab = 0; dab <= dabs; dab++) {
    const along = (axis) => Math.max(0, Math.min(GRID - 1, Math.floor(from[axis] + ((to[axis] - from[axis]) * dab) / dabs)));
    stroke.cells[along("y") * GRID + along("x")] = $("brush").value;
  }
  stroke.end = to;
  draw();
}

function keep(painted) {
  const sketches = Object.assign([...state.sketches], { [steps.value]: painted });
  stroke = null;
  ask({ sketches });
}

watch(["draft", "sketches"], () => {
  const count = stepsOf(state.draft).length;
  const chosen = Math.min(Number(steps.value), count - 1);
  steps.replaceChildren(...Array.from({ length: count }, (_, step) => el("option", { value: step }, `${step + 1}`)));
  steps.value = chosen;
  draw();
});

const isOfStroke = (event) => event.pointerId === stroke?.pointerId;

canvas.onpointerdown = (event) => {
  if (event.button || stroke) return;
  canvas.setPointerCapture(event.pointerId);
  stroke = { pointerId: event.pointerId, cells: {}, end: null };
  paintTo(event);
};
canvas.onpointermove = (event) => {
  if (isOfStroke(event)) paintTo(event);
};
canvas.onpointerup = canvas.onpointercancel = (event) => {
  if (isOfStroke(event)) keep(cells());
};
steps.onchange = draw;
$("sketch-clear").onclick = () => keep({});

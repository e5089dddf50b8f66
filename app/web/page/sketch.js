// The colour sketch: one grid of painted cells for each step of the query.

import { $, el } from "./dom.js";
import { state, stepCount } from "./state.js";

const GRID = 8;
const canvas = $("sketch");
const step = () => Number($("sketch-step").value);

export function drawSketch() {
  const chosen = Math.min(step(), stepCount() - 1);
  $("sketch-step").replaceChildren(...Array.from({ length: stepCount() }, (_, n) => el("option", { value: n }, `${n + 1}`)));
  $("sketch-step").value = chosen;
  const pen = canvas.getContext("2d");
  const [width, height] = [canvas.width / GRID, canvas.height / GRID];
  pen.clearRect(0, 0, canvas.width, canvas.height);
  for (const [cell, colour] of Object.entries(state.sketches[chosen] ?? {})) {
    pen.fillStyle = colour;
    pen.fillRect((cell % GRID) * width, Math.floor(cell / GRID) * height, width, height);
  }
}

export function onSketch(changed) {
  const paint = (event) => {
    if (!event.buttons) return;
    const at = (offset, size) => Math.max(0, Math.min(GRID - 1, Math.floor((offset / size) * GRID)));
    const cell = at(event.offsetY, canvas.clientHeight) * GRID + at(event.offsetX, canvas.clientWidth);
    (state.sketches[step()] ??= {})[cell] = $("brush").value;
    drawSketch();
  };
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    paint(event);
  };
  canvas.onpointermove = paint;
  canvas.onpointerup = changed;
  $("sketch-step").onchange = drawSketch;
  $("sketch-clear").onclick = () => {
    state.sketches[step()] = {};
    changed();
  };
}

// What is being asked: how a new sentence alters it, and how the server is told.

import { change, state } from "./state.js";
import { sentenceOf, stepsOf } from "./syntax.js";

export const GRID = 8;
export const TOP = 1000;
export const NO_QUESTION = { q: "", like: "", picture: null, sketches: [], feedback: [], likes: [], view: "", cell: "", play: "" };

/** Searches for what stands in the box, or for `q`, with these changes. */
export function ask({ q = state.draft, ...changes } = {}, gesture = null) {
  change({ q, ...leftBehind(q), ...changes }, gesture);
}

/** New words drop the examples and likes of the old. A sketch stays while its sentence is only extended or cut. */
function leftBehind(q) {
  if (sentenceOf(q) === sentenceOf(state.q)) return {};
  const before = stepsOf(state.q).map(sentenceOf);
  const after = stepsOf(q).map(sentenceOf);
  const isRelated = (old = "", now = "") => now.includes(old) || old.includes(now);
  const sketches = state.sketches.map((cells, step) => (isRelated(before[step], after[step]) ? cells : {}));
  const examples = after[0] && after[0] !== before[0] ? { like: "", picture: null } : {};
  return { ...examples, sketches, feedback: [], likes: [] };
}

export const isAsking = () => Boolean(state.q.trim() || state.like || state.picture || state.feedback.length || state.sketches.length);
export const hasResults = () => isAsking() || state.view === "map";

export function request() {
  const dab = ([cell, colour]) => ({ colour, box: [((cell % GRID) + 0.5) / GRID, (Math.floor(cell / GRID) + 0.5) / GRID] });
  const steps = stepsOf(state.q).map((_, step) => ({
    sketch: Object.entries(state.sketches[step] ?? {}).map(dab),
    like: step === 0 && state.like ? [state.like] : [],
  }));
  const { q, feedback, picture, path, since, until } = state;
  const limits = { per_video: state.per_video || 3, per_shot: state.per_shot || 1, context: state.context || null };
  return { q, steps, feedback, picture, path, since, until, ...limits, top: TOP };
}

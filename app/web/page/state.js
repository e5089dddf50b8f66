// What is being asked. All of it but an uploaded picture stands in the address, so a search can be shared.

import { stepsOf } from "./syntax.js";

const PLAIN = ["q", "path", "since", "until", "per_video", "per_shot", "context", "like", "view"];
const NESTED = ["sketches", "feedback"];
const GRID = 8;
const TOP = 1000;

export const state = {};

export function readAddress() {
  const keys = new URLSearchParams(location.search);
  const shared = new URLSearchParams(location.hash.slice(1));
  for (const key of PLAIN) state[key] = keys.get(key) ?? "";
  for (const key of NESTED) {
    try {
      state[key] = [...JSON.parse(shared.get(key))];
    } catch {
      state[key] = [];
    }
  }
  state.picture = history.state?.picture ?? null;
}

export function writeAddress() {
  const keys = new URLSearchParams(PLAIN.filter((key) => state[key]).map((key) => [key, state[key]]));
  // These are long, and after the # no server has to take them.
  const shared = new URLSearchParams(NESTED.filter((key) => state[key].length).map((key) => [key, JSON.stringify(state[key])]));
  const address = new URL(`./${keys.size ? `?${keys}` : ""}${shared.size ? `#${shared}` : ""}`, location.href);
  history[address.href === location.href ? "replaceState" : "pushState"]({ picture: state.picture }, "", address);
}

export const stepCount = () => stepsOf(state.q).length;
export const isSketched = () => state.sketches.slice(0, stepCount()).some((cells) => Object.keys(cells ?? {}).length);
export const isAsking = () => Boolean(state.q.trim() || state.like || state.picture || state.feedback.length || isSketched());

export function query() {
  const dab = ([cell, colour]) => ({ colour, box: [((cell % GRID) + 0.5) / GRID, (Math.floor(cell / GRID) + 0.5) / GRID] });
  const steps = Array.from({ length: stepCount() }, (_, step) => ({
    sketch: Object.entries(state.sketches[step] ?? {}).map(dab),
    like: step === 0 && state.like ? [state.like] : [],
  }));
  const { q, feedback, picture, path, since, until } = state;
  const limits = { per_video: state.per_video || 3, per_shot: state.per_shot || 1, context: state.context || null };
  return { q, steps, feedback, picture, path, since, until, ...limits, top: TOP };
}

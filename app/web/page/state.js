// The page's one state. Only `change` alters it, and each part of the page draws itself from it with `watch`.

import { fromAddress } from "./address.js";
import { followHistory, replaceEntry, writeEntry } from "./history.js";
import { stepsOf } from "./syntax.js";

/** What the results depend on. */
export const SEARCH = ["q", "path", "since", "until", "per_video", "per_shot", "context", "like", "picture", "sketches", "feedback", "view"];
const SUBJECT = ["q", "like", "picture", "feedback"];

export let state = Object.freeze({
  ...fromAddress({ search: "", hash: "" }),
  // Kept with each entry of the history:
  picture: null, // a JPEG in base64
  likes: [], // clips' names, for the next round of feedback
  panel: "", // "basket" or "status"
  // Kept by the browser:
  basket: [],
  task: null,
  // Not kept:
  draft: "", // what stands in the search box
  attempt: 0, // counts presses of Search, so that the same search can be run again
  scroll: null, // where the results were left, after Back, Forward or a reload
  tools: false,
  fields: [], // the names that can be filtered on
  cue: null, // where the player was last sent, and the words that matched there
  marks: {}, // `in_s` and `out_s`, in the video that is playing
  taskProblem: "",
});

const watchers = [];
let hasStarted = false;

const differ = (keys, a, b) => keys.some((key) => a[key] !== b[key] && JSON.stringify(a[key]) !== JSON.stringify(b[key]));

/** Calls `draw` at the start, and whenever one of the keys changes. */
export function watch(keys, draw) {
  watchers.push({ keys, draw });
}

/** Changes that are given the same `gesture` object, one after another, make one entry of the history. */
export function change(changes, gesture = null) {
  const next = settled({ ...state, ...changes });
  if (differ(SEARCH, state, next)) Object.assign(next, { cell: "", play: "" });
  if (differ([...SEARCH, "cell", "attempt"], state, next)) next.scroll = null;
  if ("q" in changes) next.draft = next.q;
  writeEntry(next, gesture);
  become(next);
}

/** A step that is gone takes its sketch with it. */
function settled(next) {
  const sketches = Array.from(next.sketches.slice(0, stepsOf(next.q).length), (cells) => cells ?? {});
  return { ...next, sketches: sketches.slice(0, sketches.findLastIndex((cells) => Object.keys(cells).length) + 1) };
}

function become(next) {
  const before = state;
  state = Object.freeze(next);
  const due = watchers.filter(({ keys }) => !hasStarted || differ(keys, before, next));
  hasStarted = true;
  for (const { draw } of due) draw();
}

/** `kept` is what the browser has kept from an earlier visit. */
export function start(kept) {
  followHistory((entry, scroll) => {
    const keepsLikes = hasStarted && !differ(SUBJECT, state, entry);
    const likes = keepsLikes ? state.likes : entry.likes;
    const next = settled({ ...state, ...(hasStarted ? {} : kept), ...entry, likes, scroll, draft: entry.q });
    if (next.play !== state.play) Object.assign(next, { cue: null, marks: {} });
    replaceEntry(next);
    become(next);
  });
}

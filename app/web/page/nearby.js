// The clip that is playing, with its metadata and its buttons, among the clips around it.

import { ACTION_KEYS, ACTIONS } from "./actions.js";
import { CLIP_S, clipName, get, superseding } from "./api.js";
import { card } from "./cards.js";
import { $, el, redraw, shortcut, tell } from "./dom.js";
import { video } from "./playback.js";
import { state, watch } from "./state.js";
import { fieldValue } from "./wording.js";

const MARGIN = 2; // the strip is made anew only near its ends, so that it seldom moves under a finger
const strip = $("context");
const nextStrip = superseding();
let playing = null;

export function followClips(facts, now, signal) {
  const { video_id } = facts;
  let hits = [];
  const follow = async () => {
    const clip = Math.min(Math.floor(now() / CLIP_S), facts.clips - 1);
    if (clip === playing?.clip) return;
    playing = { video_id, clip };
    const asking = AbortSignal.any([signal, nextStrip()]);
    const needed = [Math.max(clip - MARGIN, 0), Math.min(clip + MARGIN, facts.clips - 1)];
    showLike();
    try {
      if (!needed.every((number) => hits.some((hit) => hit.clip === number))) {
        hits = await get("context", { video: video_id, clip }, asking);
        redraw(strip, hits.map(card));
      }
      showCurrent(hits.findIndex((hit) => hit.clip === clip));
      showFields(hits.find((hit) => hit.clip === clip).metadata);
    } catch (error) {
      if (!asking.aborted) tell($("player-note"), error.message, true);
    }
  };
  for (const name of ["timeupdate", "seeking"]) video.addEventListener(name, follow, { signal });
  signal.addEventListener("abort", () => (playing = null));
  follow();
}

function showCurrent(place) {
  [...strip.children].forEach((figure, other) => figure.classList.toggle("current", other === place));
  const { offsetLeft: left, offsetWidth: width } = strip.children[place];
  const isInView = left >= strip.scrollLeft && left + width <= strip.scrollLeft + strip.clientWidth;
  if (!isInView) strip.scrollLeft = left - (strip.clientWidth - width) / 2;
}

function showFields(metadata) {
  const fields = Object.entries(metadata).filter(([, value]) => value !== null);
  const list = el("dl", {}, ...fields.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, fieldValue(value))]));
  if (!list.isEqualNode($("player-fields").firstChild)) $("player-fields").replaceChildren(list); // or it could not be copied
}

function showLike() {
  $("player-like").ariaPressed = Boolean(playing) && state.likes.includes(clipName(playing));
}

watch(["likes"], showLike);

for (const action of Object.values(ACTION_KEYS)) $(`player-${action}`).onclick = () => ACTIONS[action](playing);
document.addEventListener("keydown", (event) => {
  const action = ACTION_KEYS[shortcut(event)];
  if (action && playing && !state.panel && !event.repeat) ACTIONS[action](playing);
});

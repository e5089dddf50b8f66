// What can be done with a clip, from its card or from the player.

import { CLIP_S, clipName, clipNamed } from "./api.js";
import { NO_QUESTION } from "./question.js";
import { change, state } from "./state.js";
import { filtersOf } from "./syntax.js";
import { logAction, submit } from "./task.js";

const MAP_SIDE = 8;

/** `marks` are those to show. Without them, the marks stay for as long as the video does. */
export function playFrom(hit, marks = null) {
  const isSameVideo = clipNamed(state.play).video_id === hit.video_id;
  const clip = hit.clip ?? Math.floor(hit.start_s / CLIP_S);
  const cue = { at_s: hit.start_s ?? clip * CLIP_S, words: hit.words ?? [], turn: (state.cue?.turn ?? 0) + 1 };
  change({ play: clipName({ ...hit, clip }), cue, panel: "", marks: marks ?? (isSameVideo ? state.marks : {}) });
}

export const ACTIONS = {
  play(hit) {
    logAction("play", hit);
    playFrom(hit);
  },
  like(hit) {
    const name = clipName(hit);
    logAction("like", hit);
    change({ likes: state.likes.includes(name) ? state.likes.filter((other) => other !== name) : [...state.likes, name] });
  },
  more(hit) {
    // Filters stay, for a search that was held to cleared footage must not leave it.
    change({ ...NO_QUESTION, q: filtersOf(state.q, state.fields), like: clipName(hit) });
  },
  submit,
  group(hit) {
    if ("row" in hit) change({ cell: String(hit.row * MAP_SIDE + hit.column) });
  },
};

export const ACTION_KEYS = { l: "like", m: "more", s: "submit" };

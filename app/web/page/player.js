// The player's dialog: it opens the clip that the state names, and hands its video to each of the parts.

import { CLIP_S, clipNamed, get, keyframeUrl, superseding, videoPath } from "./api.js";
import { matchedLine } from "./cards.js";
import { $, showDialog, tell } from "./dom.js";
import { followClips } from "./nearby.js";
import { load, resume, unload, video } from "./playback.js";
import { change, state, watch } from "./state.js";
import { showTimeline } from "./timeline.js";
import { showWholeVideo } from "./whole_video.js";

const PARTS = ["player-title", "player-fields", "shots", "timecode", "context", "summary", "thumbnail", "transcript"];
const nextVideo = superseding();
let shownId = null;

async function show() {
  showDialog($("player"), Boolean(state.play));
  const hit = clipNamed(state.play);
  const startS = state.cue?.at_s ?? hit.clip * CLIP_S;
  $("player-words").replaceChildren(...(state.cue?.words ?? []).map((words) => matchedLine(words)));
  if (hit.video_id === shownId && video.readyState) {
    video.currentTime = startS;
    return resume();
  }
  const signal = nextVideo();
  shownId = hit.video_id;
  unload();
  for (const id of PARTS) $(id).replaceChildren();
  $("editing").inert = true;
  if (!state.play) return;
  video.poster = keyframeUrl(hit);
  try {
    const facts = await get(videoPath(hit), {}, signal);
    const now = () => (video.readyState ? video.currentTime : startS);
    $("player-title").textContent = facts.path;
    load(facts, startS, signal);
    showTimeline(facts, now, signal);
    followClips(facts, now, signal);
    showWholeVideo(facts, now, signal);
    $("editing").inert = false;
  } catch (error) {
    if (!signal.aborted) tell($("player-note"), error.message, true);
  }
}

watch(["play", "cue"], show);

$("player").onclose = () => {
  if (!$("player").open) change({ play: "" });
};

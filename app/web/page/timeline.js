// The player's timeline: source timecode, shots, and the marks that make a span.

import { collect } from "./basket.js";
import { $, el, shortcut, tell } from "./dom.js";
import { video } from "./playback.js";
import { change, state, watch } from "./state.js";
import { frameAt, length, timecode } from "./wording.js";

const KEYS = { i: "mark-in", o: "mark-out", x: "mark-shot", b: "collect", ",": "frame-back", ".": "frame-on", "[": "shot-back", "]": "shot-on" };
const INSIDE_S = 0.002; // a seek to a frame's very start may show the frame before
const RESTART_S = 0.5; // this soon after a cut, going back goes to the shot before
let facts = null;
let now = null;

const label = (timeS) => timecode(timeS, facts.frame_count);
const share = (timeS) => `${(100 * timeS) / facts.duration_s}%`;
const stretch = (startS, endS) => ({ left: share(startS), width: share(endS - startS) });
const shots = () => (facts.shots.length ? facts.shots : [{ start_s: 0, end_s: facts.duration_s }]);
const shotAt = (timeS) => shots().findLast((shot) => shot.start_s <= timeS + INSIDE_S) ?? shots()[0];

export function showTimeline(videoFacts, clock, signal) {
  facts = videoFacts;
  now = clock;
  const piece = ({ start_s, end_s }, number) => {
    const title = `Shot ${number + 1}: ${facts.exact_shots ? "" : "about "}${label(start_s)} to ${label(end_s)}`;
    return el("button", { className: "shot", title, ariaLabel: title, tabIndex: -1, style: stretch(start_s, end_s), onclick: () => seek(start_s) });
  };
  $("shots").replaceChildren(...facts.shots.map(piece));
  const eachFrame = () => {
    if (signal.aborted) return;
    showTime();
    video.requestVideoFrameCallback(eachFrame);
  };
  for (const name of ["timeupdate", "seeking"]) video.addEventListener(name, showTime, { signal });
  signal.addEventListener("abort", () => (facts = null));
  eachFrame();
  showMarks();
}

function showTime() {
  $("timecode").textContent = label(now());
  $("playhead").style.left = share(Math.min(now(), facts.duration_s));
}

function seek(timeS) {
  video.currentTime = Math.max(0, Math.min(timeS + INSIDE_S, facts.duration_s));
}

/** The start of the frame that is showing, or of one so many frames on. */
function frameStart(later = 0) {
  if (video.ended && !later) return facts.duration_s;
  const rate = facts.frame_count?.rate;
  return rate ? Math.min((frameAt(now(), rate) + later) / rate, facts.duration_s) : now() + later;
}

function stepFrames(count) {
  video.pause();
  seek(frameStart(count));
}

/** A mark that is not set is at that end of the shot. */
function span() {
  const { in_s, out_s } = state.marks;
  const shot = shotAt(in_s ?? (out_s === undefined ? now() : out_s - 2 * INSIDE_S));
  return { start_s: in_s ?? shot.start_s, end_s: out_s ?? shot.end_s };
}

function showMarks() {
  if (!facts) return;
  const { in_s, out_s } = state.marks;
  const { start_s, end_s } = span();
  const isMarked = in_s !== undefined || out_s !== undefined;
  $("marked").hidden = !isMarked;
  Object.assign($("marked").style, stretch(start_s, end_s));
  tell($("marks"), isMarked ? `In ${label(start_s)}, out ${label(end_s)}: ${length(end_s - start_s)}` : "With no marks, the shot is added.");
}

watch(["marks"], showMarks);

$("frame-back").onclick = () => stepFrames(-1);
$("frame-on").onclick = () => stepFrames(1);
$("shot-back").onclick = () => seek(shotAt(now() - RESTART_S).start_s);
$("shot-on").onclick = () => seek(shotAt(now()).end_s);
$("mark-in").onclick = () => {
  const in_s = frameStart();
  change({ marks: state.marks.out_s > in_s ? { ...state.marks, in_s } : { in_s } });
};
$("mark-out").onclick = () => {
  const out_s = frameStart();
  change({ marks: state.marks.in_s < out_s ? { ...state.marks, out_s } : { out_s } });
};
$("mark-shot").onclick = () => {
  const { start_s, end_s } = shotAt(now());
  change({ marks: { in_s: start_s, out_s: end_s } });
};
$("collect").onclick = () => {
  const { start_s, end_s } = span();
  if (end_s <= start_s) return tell($("marks"), "The span is empty. Mark out after in.", true);
  const { video_id, path } = facts;
  const isNew = collect({ video_id, path, start_s, end_s, source_in: label(start_s), source_out: label(end_s) });
  change({ marks: {} });
  tell($("marks"), `${label(start_s)} to ${label(end_s)} is ${isNew ? "now" : "already"} in the basket.`);
};
document.addEventListener("keydown", (event) => {
  const id = KEYS[shortcut(event)];
  if (id && facts && !state.panel && (!event.repeat || "repeats" in $(id).dataset)) $(id).click();
});

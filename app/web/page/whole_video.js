// What the player tells of the video as a whole: its summary, its thumbnail and its transcript.

import { get, patiently, videoPath } from "./api.js";
import { card } from "./cards.js";
import { $, el } from "./dom.js";
import { resume, video } from "./playback.js";
import { state } from "./state.js";
import { sentenceOf } from "./syntax.js";
import { logAction } from "./task.js";
import { clock, fileName } from "./wording.js";

export function showWholeVideo(facts, now, signal) {
  const fill = async (id, build) => {
    const children = await build(facts, signal, now).catch((error) => [el("p", { className: "error" }, error.message)]);
    if (!signal.aborted) $(id).replaceChildren(...children);
  };
  const reveal = (id, build) => fill(id, build).then(() => $(id).scrollIntoView({ block: "nearest" }));
  $("show-summary").addEventListener("click", () => reveal("summary", summary), { signal });
  $("show-thumbnail").addEventListener("click", () => reveal("thumbnail", thumbnail), { signal });
  fill("transcript", transcript);
}

async function summary({ video_id }, signal) {
  logAction("summary", { video_id, clip: 0 });
  return (await get("summary", { video: video_id }, signal)).map(card);
}

async function thumbnail(facts, signal) {
  const keys = new URLSearchParams({ q: sentenceOf(state.q) });
  const path = (kind) => `${videoPath(facts)}/thumbnail.${kind}?${keys}`;
  const stem = fileName(facts.path).replace(/\.[^.]*$/, "");
  const link = (kind) => el("a", { className: "button", href: `api/${path(kind)}`, download: `${stem}-thumbnail.${kind}` }, `Download ${kind}`);
  const say = (text) => $("thumbnail").replaceChildren(text);
  say("Rendering…");
  const src = URL.createObjectURL(await (await patiently(path("mp4"), { signal }, say)).blob());
  signal.addEventListener("abort", () => URL.revokeObjectURL(src));
  return [el("video", { src, muted: true, loop: true, autoplay: true, playsInline: true }), ...["mp4", "webp", "gif", "jpg"].map(link)];
}

async function transcript({ video_id }, signal, now) {
  const lines = await get("transcript", { video: video_id }, signal);
  const buttons = lines.map(({ start_s, text }) => {
    const onclick = () => {
      video.currentTime = start_s;
      resume();
    };
    return el("button", { onclick }, el("i", {}, `${clock(start_s)} `), text);
  });
  const follow = () => {
    const timeS = now();
    lines.forEach(({ start_s, end_s }, number) => buttons[number].classList.toggle("current", start_s <= timeS && timeS < end_s));
  };
  video.addEventListener("timeupdate", follow, { signal });
  return buttons;
}

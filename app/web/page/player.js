// Playing from a moment, with the clips around it, the video's summary, its transcript and its thumbnail.

import { fetched, get, keyframeUrl, videoPath } from "./api.js";
import { card } from "./cards.js";
import { $, clock, el, tell } from "./dom.js";
import { state } from "./state.js";
import { sentenceOf } from "./syntax.js";
import { logAction } from "./task.js";

const EXCERPT_S = 10;
const video = $("video");
let current = null;

export async function play(hit) {
  const sameVideo = $("player").open && current.video_id === hit.video_id;
  current = hit;
  $("player-title").textContent = hit.path;
  if (!sameVideo) for (const id of ["context", "summary", "thumbnail", "transcript"]) $(id).replaceChildren();
  if (!$("player").open) $("player").showModal();
  video.poster = keyframeUrl(hit);
  playOriginal(hit, hit.start_s);
  logAction("play", hit);
  await showing(hit, get("context", { video: hit.video_id, clip: hit.clip }), (hits) => {
    $("context").replaceChildren(...hits.map(card));
    const middle = $("context").children[hits.findIndex((other) => other.clip === hit.clip)];
    middle.classList.add("current");
    $("context").scrollLeft = middle.offsetLeft - ($("context").clientWidth - middle.clientWidth) / 2;
  });
  await showing(hit, get("transcript", { video: hit.video_id }), (lines) => {
    const line = ({ start_s, text }) => el("button", { onclick: () => playOriginal(hit, start_s) }, `${clock(start_s)}  ${text}`);
    $("transcript").replaceChildren(...lines.map(line));
  });
}

async function showing(hit, answer, show) {
  try {
    const value = await answer;
    if (current === hit) show(value);
  } catch (error) {
    if (current === hit) tell($("player-note"), error.message, true);
  }
}

function playOriginal(hit, startS) {
  tell($("player-note"), "");
  video.onerror = () => playExcerpt(hit, startS);
  // A browser that knows the sound's codec and not the picture's raises no error.
  video.onloadedmetadata = () => video.videoWidth || playExcerpt(hit, startS);
  video.onended = null;
  start(`api/${videoPath(hit)}/original#t=${startS}`);
}

function playExcerpt(hit, startS) {
  const path = `${videoPath(hit)}/excerpt?start_s=${startS}`;
  tell($("player-note"), `Converted for this browser, without sound, from ${clock(startS)}.`);
  video.onerror = () => showing(hit, fetched(path), () => tell($("player-note"), "This browser cannot play H.264.", true));
  video.onloadedmetadata = null;
  video.onended = async () => {
    const goesOn = video.duration > EXCERPT_S - 0.1 && (await fetch(`api/${videoPath(hit)}/excerpt?start_s=${startS + EXCERPT_S}`)).ok;
    if (goesOn && current === hit) playExcerpt(hit, startS + EXCERPT_S);
  };
  start(`api/${path}`);
}

function start(address) {
  video.src = address;
  video.play().catch(() => {}); // the controls remain, and onerror has heard of anything worse
}

$("player").onclose = () => {
  current = video.onerror = null;
  video.removeAttribute("src");
  video.load();
};

$("show-summary").onclick = () => {
  logAction("summary", current);
  showing(current, get("summary", { video: current.video_id }), (hits) => $("summary").replaceChildren(...hits.map(card)));
};

$("show-thumbnail").onclick = () => {
  const words = sentenceOf(state.q);
  const path = (kind) => `${videoPath(current)}/thumbnail.${kind}?${new URLSearchParams({ q: words })}`;
  const stem = current.path.split("/").pop().replace(/\.[^.]*$/, "");
  const link = (kind) => el("a", { className: "button", href: `api/${path(kind)}`, download: `${stem}-thumbnail.${kind}` }, `Download ${kind}`);
  $("thumbnail").replaceChildren("Rendering…");
  const rendered = fetched(path("mp4")).then((response) => response.blob());
  rendered.catch(() => $("thumbnail").replaceChildren());
  showing(current, rendered, () => {
    const preview = el("video", { src: `api/${path("mp4")}`, muted: true, loop: true, autoplay: true, playsInline: true });
    $("thumbnail").replaceChildren(preview, ...["mp4", "webp", "gif", "jpg"].map(link));
    $("thumbnail").scrollIntoView({ block: "nearest" });
  });
};

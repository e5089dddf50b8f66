// The video element. It plays the original if this browser has its picture and its sound, and else has it converted.

import { videoPath } from "./api.js";
import { playConverted } from "./converted.js";
import { $, tell } from "./dom.js";

export const video = $("video");

const report = (text = "", isError = false) => tell($("player-note"), text, isError);

export function load(facts, startS, signal) {
  const types = facts.original && [facts.original.picture, facts.original.sound].filter(Boolean);
  if (!types?.every((type) => video.canPlayType(type))) return convert(facts, startS, signal);
  const instead = () => convert(facts, video.videoWidth ? video.currentTime : startS, signal);
  video.onerror = instead;
  // A browser that knows the sound's codec and not the picture's raises no error.
  video.onloadedmetadata = () => video.videoWidth || instead();
  video.src = `api/${videoPath(facts)}/original#t=${startS}`;
  resume();
}

function convert(facts, startS, signal) {
  video.onloadedmetadata = null;
  video.onerror = () => report("This browser could not play the converted video.", true);
  if (!facts.converted) return report(facts.problem ?? "This file cannot be played.", true);
  const tellOfProgress = (text = "Converted for this browser.", isError = false) => report(text, isError);
  tellOfProgress("Converting for this browser…");
  playConverted(video, facts, startS, signal, tellOfProgress).catch((error) => signal.aborted || report(error.message, true));
  resume();
}

export function resume() {
  video.play().catch(() => {}); // the controls remain, and onerror has heard of anything worse
}

export function unload() {
  video.onerror = null;
  video.onloadedmetadata = null;
  video.removeAttribute("src");
  video.load();
  report();
}

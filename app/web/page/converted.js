// Playing a video that the server converts. Its segments join on the video's own timeline, so there is no gap.

import { patiently, videoPath } from "./api.js";

const AHEAD_S = 12;
const SLACK_S = 0.25; // a segment's frames and sound do not end at quite the same time
const Source = globalThis.MediaSource ?? globalThis.ManagedMediaSource; // an iPhone has only the second

/** Resolves on the first of these events, or when the signal aborts. */
function nextEvent(target, names, signal) {
  const heard = new AbortController();
  return new Promise((resolve) => {
    for (const name of names) target.addEventListener(name, resolve, { signal: heard.signal });
    signal.addEventListener("abort", resolve, { signal: heard.signal });
  }).finally(() => heard.abort());
}

/** Feeds the video until the signal aborts. `report` is given what to tell the user, or nothing when all is well. */
export async function playConverted(video, facts, startS, signal, report) {
  const { type, segment_s: segmentS, segments } = facts.converted;
  if (!Source?.isTypeSupported(type)) throw new Error("This browser can play neither the file nor H.264 with AAC.");
  const source = new Source();
  video.disableRemotePlayback = true; // a ManagedMediaSource does not open otherwise
  video.src = URL.createObjectURL(source);
  await nextEvent(source, ["sourceopen"], signal);
  URL.revokeObjectURL(video.src);
  signal.throwIfAborted();
  const buffer = source.addSourceBuffer(type);
  source.duration = facts.duration_s;
  video.addEventListener("loadedmetadata", () => (video.currentTime = startS), { once: true, signal });

  const added = new Set(); // since the last seek: the browser may drop what it has played
  video.addEventListener("seeking", () => added.clear(), { signal });
  const isBuffered = (number) => {
    const { buffered } = buffer;
    const endS = Math.min((number + 1) * segmentS, facts.duration_s);
    const holds = (_, part) => buffered.start(part) <= number * segmentS + SLACK_S && buffered.end(part) >= endS - SLACK_S / 2;
    return Array.from({ length: buffered.length }, holds).includes(true);
  };
  const has = (number) => added.has(number) || (number < segments - 1 && isBuffered(number));
  const firstLacking = () => {
    const atS = video.readyState ? video.currentTime : startS;
    const first = Math.min(Math.floor(atS / segmentS), segments - 1);
    const due = Array.from({ length: Math.ceil(AHEAD_S / segmentS) + 1 }, (_, later) => first + later);
    return due.find((number) => number < segments && !has(number));
  };

  while (!signal.aborted) {
    const number = firstLacking();
    if (number === undefined) {
      if (added.has(segments - 1) && source.readyState === "open") source.endOfStream();
      await nextEvent(video, ["timeupdate", "seeking"], signal);
      continue;
    }
    try {
      const response = await patiently(`${videoPath(facts)}/segments/${number}`, { signal }, report);
      buffer.appendBuffer(await response.arrayBuffer());
      await nextEvent(buffer, ["updateend"], signal);
      signal.throwIfAborted();
      added.add(number);
      report();
    } catch (error) {
      signal.throwIfAborted();
      if (video.error) return;
      report(error.message, true);
      await nextEvent(video, ["play", "seeking"], signal); // the user's way to try again
    }
  }
}

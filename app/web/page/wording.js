// Numbers, times and values, as people read them.

const two = (number) => String(number).padStart(2, "0");

export function clock(seconds) {
  const [h, m, s] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  return h ? `${h}:${two(m)}:${two(s)}` : `${m}:${two(s)}`;
}

export const length = (seconds) => (seconds < 60 ? `${Number(seconds.toFixed(2))} s` : clock(seconds));
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const fileName = (path) => path.split("/").pop();
export const fieldValue = (value) => [value].flat(2).join(", ");

/** The source timecode of a moment, by a video's `frame_count`. data_catalog/timecode.py is the authority. */
export function timecode(timeS, count) {
  if (!count) return clock(timeS);
  const { base, dropped } = count;
  const frame = count.first_frame + frameAt(timeS, count.rate);
  const inTenMinutes = 600 * base - 9 * dropped;
  const shortMinutes = Math.floor(Math.max((frame % inTenMinutes) - dropped, 0) / (60 * base - dropped));
  const label = frame + dropped * (9 * Math.floor(frame / inTenMinutes) + shortMinutes);
  const seconds = Math.floor(label / base);
  const time = [(seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(Math.floor).map(two).join(":");
  return `${time}${dropped ? ";" : ":"}${String(label % base).padStart(base > 100 ? 3 : 2, "0")}`;
}

const SAME_TIME_S = 0.0015; // Matroska rounds each frame's time to a millisecond
export const frameAt = (timeS, rate) => Math.floor((timeS + SAME_TIME_S) * rate);

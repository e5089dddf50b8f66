// The basket of spans. The browser keeps it, and shares it among its tabs.

import { playFrom } from "./actions.js";
import { CLIP_S, patiently, withJson } from "./api.js";
import { keyframe } from "./cards.js";
import { $, el, redraw, tell } from "./dom.js";
import { change, state, watch } from "./state.js";
import { counted, fileName, length } from "./wording.js";

const STORED_AS = `basket ${new URL("./", location.href).pathname}`; // a proxy may serve several catalogs
const DOWNLOAD_STARTS_IN_MS = 60_000;
const downloads = [...document.querySelectorAll("#downloads button")];
let emptied = []; // so that emptying can be undone

const keyOf = ({ video_id, start_s, end_s }) => `${video_id} ${start_s} ${end_s}`;

export function storedBasket() {
  try {
    return JSON.parse(localStorage[STORED_AS]).filter((span) => typeof span.path === "string" && span.start_s < span.end_s);
  } catch {
    return [];
  }
}

/** Says whether the span is new. */
export function collect(span) {
  const isNew = !state.basket.some((other) => keyOf(other) === keyOf(span));
  if (isNew) change({ basket: [...state.basket, span] });
  return isNew;
}

function row(span, place) {
  const { video_id, path, start_s, end_s } = span;
  const rest = state.basket.toSpliced(place, 1);
  const button = (name, properties, ...label) => el("button", { ...properties, dataset: { key: `${keyOf(span)} ${name}` } }, ...label);
  const moved = (to) => ({ disabled: to < 0 || to > rest.length, onclick: () => change({ basket: rest.toSpliced(to, 0, span) }) });
  return el(
    "li",
    {},
    button(
      "play",
      { className: "span", title: path, onclick: () => playFrom({ video_id, start_s }, { in_s: start_s, out_s: end_s }) },
      keyframe({ video_id, clip: Math.floor(start_s / CLIP_S) }),
      el("span", {}, el("b", {}, fileName(path)), el("i", {}, `${span.source_in} to ${span.source_out}, ${length(end_s - start_s)}`)),
    ),
    button("up", { ariaLabel: "Move up", ...moved(place - 1) }, "↑"),
    button("down", { ariaLabel: "Move down", ...moved(place + 1) }, "↓"),
    button("remove", { onclick: () => change({ basket: rest }) }, "Remove"),
  );
}

async function download(kind) {
  if ($("downloads").ariaBusy === "true" || !$("handles").reportValidity()) return;
  const say = (text, isError = false) => tell($("basket-note"), text, isError);
  const spans = state.basket.map(({ video_id, start_s, end_s }) => ({ video_id, start_s, end_s }));
  $("downloads").ariaBusy = true;
  say(kind === "zip" ? "Cutting…" : "Writing the list…");
  try {
    const response = await patiently(`basket.${kind}`, withJson({ spans, handles_s: Number($("handles").value) }), say);
    const href = URL.createObjectURL(await response.blob());
    el("a", { href, download: `basket.${kind}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_STARTS_IN_MS);
    say(decodeURIComponent(response.headers.get("reelmill-warning") ?? ""));
  } catch (error) {
    say(error.message, true);
  }
  $("downloads").ariaBusy = false;
}

watch(["basket"], () => {
  const { basket } = state;
  const totalS = basket.reduce((sum, span) => sum + span.end_s - span.start_s, 0);
  localStorage[STORED_AS] = JSON.stringify(basket);
  for (const id of ["show-basket", "player-basket"]) $(id).textContent = basket.length ? `Basket (${basket.length})` : "Basket";
  $("basket-total").textContent = basket.length
    ? `${counted(basket.length, "span")}, ${length(totalS)} in all.`
    : "The basket is empty. Play a clip, mark in and out, and add the span.";
  redraw($("spans"), basket.map(row));
  tell($("basket-note"), "");
  $("downloads").hidden = !basket.length;
  $("basket-clear").hidden = !basket.length && !emptied.length;
  $("basket-clear").textContent = basket.length ? "Empty the basket" : "Undo";
});

addEventListener("storage", ({ key }) => {
  if (key === STORED_AS) change({ basket: storedBasket() });
});
for (const button of downloads) button.onclick = () => download(button.value);
$("basket-clear").onclick = () => {
  const basket = state.basket.length ? [] : emptied;
  emptied = state.basket;
  change({ basket });
};

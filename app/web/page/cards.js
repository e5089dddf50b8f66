// A clip as a card. Its buttons are always visible and lie below its picture, so a tap on the picture can only play.

import { ACTION_KEYS, ACTIONS } from "./actions.js";
import { clipName, keyframeUrl } from "./api.js";
import { el, shortcut } from "./dom.js";
import { state, watch } from "./state.js";
import { clock, counted, fieldValue, fileName } from "./wording.js";

const BLANK = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg'/>"; // imported features have no pictures
const SOURCES = { speech: "said", screen_text: "on screen", sentences: "sentence" };
const KEYS = { ...ACTION_KEYS, enter: "play", g: "group" };
const FIELDS_ON_A_CARD = 3;
const LINES_ON_A_CARD = 2;
const WORDS_BEFORE = /(?:\S+\s+){0,3}\S*$/;

export function keyframe(hit, alt = "") {
  const onerror = ({ target }) => Object.assign(target, { onerror: null, src: BLANK });
  return el("img", { loading: "lazy", src: keyframeUrl(hit), alt, onerror });
}

/** A line in which the query's words were found. If `isShort`, it starts just before them. */
export function matchedLine({ source, field, text, matched }, isShort = false) {
  const at = text.indexOf(matched);
  const lead = text.slice(0, at);
  const before = isShort ? lead.match(WORDS_BEFORE)[0] : lead;
  const origin = el("i", {}, `${field ?? SOURCES[source] ?? source}: `);
  const line = [before !== lead && "…", before, el("mark", {}, matched), text.slice(at + matched.length)];
  return el("p", { className: "words", title: text }, origin, ...line);
}

function fieldLines(metadata = {}) {
  const fields = Object.entries(metadata).filter(([, value]) => value !== null);
  const isAsked = ([name]) => state.q.toLowerCase().includes(`${name}:`);
  const shown = fields.toSorted((a, b) => isAsked(b) - isAsked(a)).slice(0, FIELDS_ON_A_CARD);
  return shown.map(([name, value]) => el("p", { className: "field", title: fieldValue(value) }, el("i", {}, `${name}: `), fieldValue(value)));
}

export function card(hit) {
  const act = (action) => (event) => {
    event.stopPropagation();
    ACTIONS[action](hit);
  };
  const button = (action, ...label) => el("button", { className: action, tabIndex: -1, onclick: act(action) }, ...label);
  const name = fileName(hit.path);
  const isTile = "row" in hit;
  const figure = el(
    "figure",
    {
      className: "card",
      tabIndex: 0,
      title: hit.path,
      dataset: { clip: clipName(hit), key: clipName(hit) },
      style: isTile ? { gridArea: `${hit.row + 1} / ${hit.column + 1}` } : {},
      onclick: act("play"),
      onkeydown: (event) => onKey(event, figure, hit),
    },
    keyframe(hit, `${name} at ${clock(hit.start_s)}`),
    el(
      "figcaption",
      {},
      el("p", { className: "where" }, el("span", { className: "name" }, name), el("span", { className: "at" }, clock(hit.start_s))),
      hit.timecode && el("p", { className: "timecode", title: "Source timecode" }, hit.timecode),
      ...(hit.words ?? []).slice(0, LINES_ON_A_CARD).map((words) => matchedLine(words, true)),
      ...fieldLines(hit.metadata),
    ),
    el(
      "div",
      { className: "actions" },
      isTile && Object.assign(button("group", counted(hit.size, "clip")), { title: "Open this group" }),
      button("like", "Like"),
      Object.assign(button("more", "More", el("span", { className: "long" }, " like this")), { ariaLabel: "More like this" }),
      button("submit", "Submit"),
    ),
  );
  showLike(figure);
  return figure;
}

function onKey(event, figure, hit) {
  const key = shortcut(event);
  const step = { arrowleft: -1, arrowup: -1, arrowright: 1, arrowdown: 1 }[key];
  if (!step && !KEYS[key]) return;
  if (key === "enter" && event.target !== figure) return; // it presses the button that was last clicked
  event.preventDefault();
  if (step) {
    const cards = [...figure.parentElement.children];
    const along = key === "arrowup" || key === "arrowdown" ? cards.filter((other) => other.offsetLeft === figure.offsetLeft) : cards;
    along[along.indexOf(figure) + step]?.focus();
  } else if (!event.repeat) {
    ACTIONS[KEYS[key]](hit);
  }
}

function showLike(figure) {
  const isLiked = state.likes.includes(figure.dataset.clip);
  figure.classList.toggle("liked", isLiked);
  figure.querySelector(".like").ariaPressed = isLiked;
}

watch(["likes"], () => document.querySelectorAll(".card").forEach(showLike));

// A clip as a card. What its buttons do is announced as an event, which main.js acts on.

import { clipName, keyframeUrl } from "./api.js";
import { clock, el } from "./dom.js";

export const liked = new Set();

const BLANK = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg'/>"; // imported features have no pictures

export function keyframe(hit, alt) {
  const onerror = ({ target }) => Object.assign(target, { onerror: null, src: BLANK });
  return el("img", { loading: "lazy", src: keyframeUrl(hit), alt, onerror });
}

export function card(hit) {
  const announce = (action) => (event) => {
    event.stopPropagation();
    figure.dispatchEvent(new CustomEvent("clip", { bubbles: true, detail: { action, hit } }));
  };
  const button = (action, text) => el("button", { className: action, tabIndex: -1, onclick: announce(action) }, text);
  const name = hit.path.split("/").pop();
  const figure = el(
    "figure",
    { className: "card", tabIndex: 0, title: hit.path, onclick: announce("play") },
    keyframe(hit, `${name} at ${clock(hit.start_s)}`),
    el("div", { className: "actions" }, button("like", "Like"), button("more", "More like this"), button("submit", "Submit")),
    el("figcaption", {}, el("span", { className: "name" }, name), el("span", {}, clock(hit.start_s))),
  );
  figure.dataset.clip = clipName(hit);
  figure.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const action = { enter: "play", l: "like", m: "more", s: "submit" }[event.key.toLowerCase()];
    if (action) announce(action)(event);
    else if (!move(figure, event.key)) return;
    event.preventDefault();
  };
  showLike(figure);
  return figure;
}

export function showLike(figure) {
  const isLiked = liked.has(figure.dataset.clip);
  figure.classList.toggle("liked", isLiked);
  figure.querySelector(".like").ariaPressed = isLiked;
}

function move(figure, key) {
  const cards = [...figure.parentElement.children];
  const along = key === "ArrowUp" || key === "ArrowDown" ? cards.filter((other) => other.offsetLeft === figure.offsetLeft) : cards;
  const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[key];
  along[along.indexOf(figure) + step]?.focus();
  return Boolean(step);
}

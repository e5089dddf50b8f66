// Filters by field, with counts. They are written into the query, so the box always shows all that is asked.

import { post, superseding } from "./api.js";
import { $, el, redraw, tell } from "./dom.js";
import { ask, request } from "./question.js";
import { change, state, watch } from "./state.js";
import { valuesAsked, withValues } from "./syntax.js";
import { counted } from "./wording.js";

const VALUES = 8;
const VALUES_FOUND = 50;
const OPEN_AT_FIRST = 4;
const isWide = matchMedia("(min-width: 901px)");
const nextCounts = superseding();
const nextValues = superseding();
const opened = new Map(); // by field, once the user has chosen

const plain = (value) => value.replace(/["“”]/g, "").toLowerCase();
const askFor = (field, values) => ask({ q: withValues(state.draft, field, values) });

/** A field is counted without its own filter, so that its other values can still be chosen. */
async function countsOf(field, options, signal) {
  const q = withValues(state.q, field, []);
  return (await post("fields", { ...request(), q, field, ...options }, signal)).fields[0];
}

async function load() {
  const signal = nextCounts();
  try {
    const { fields } = await post("fields", { ...request(), values: VALUES }, signal);
    const recounted = (facet) => (valuesAsked(state.q, facet.name).length ? countsOf(facet.name, { values: VALUES }, signal).catch(() => facet) : facet);
    const facets = await Promise.all(fields.map(recounted));
    signal.throwIfAborted();
    const known = facets.filter((facet) => facet.videos || valuesAsked(state.q, facet.name).length);
    redraw($("facets"), known.map(section));
    change({ fields: fields.map((facet) => facet.name) });
  } catch {
    // The search meets the same fault, and tells of it.
  }
}

function section(facet, place) {
  const { name, type } = facet;
  const asked = valuesAsked(state.q, name);
  const list = el("div", { className: "values" }, ...choices(facet));
  const heading = el("summary", { dataset: { key: name }, onclick: () => opened.set(name, !details.open) }, name);
  const details = el(
    "details",
    { className: asked.length ? "asked" : "", open: opened.get(name) ?? (isWide.matches && (place < OPEN_AT_FIRST || asked.length > 0)) },
    heading,
    type === "text" && facet.distinct > facet.values.length && finder(facet, list),
    list,
    (type === "number" || type === "date") && range(facet, asked),
  );
  return details;
}

function choices({ name, values, distinct }) {
  const asked = valuesAsked(state.q, name);
  const offered = values.map(({ value, videos, filter }) => ({ label: String(value), videos, term: filter.slice(name.length + 1) }));
  const unlisted = asked.filter((term) => !offered.some((other) => plain(other.term) === plain(term)));
  const choice = ({ label, videos, term }) => {
    const others = asked.filter((other) => plain(other) !== plain(term));
    const isAsked = others.length < asked.length;
    const onclick = () => askFor(name, isAsked ? others : [...asked, term]);
    const count = videos && el("span", { className: "count", title: counted(videos, "video") }, videos.toLocaleString("en"));
    return el("button", { ariaPressed: isAsked, title: label, dataset: { key: `${name}:${term}` }, onclick }, el("span", {}, label), " ", count);
  };
  const all = [...unlisted.map((term) => ({ label: term.replace(/["“”]/g, ""), term })), ...offered].map(choice);
  return distinct > values.length ? [...all, el("p", {}, `and ${(distinct - values.length).toLocaleString("en")} more`)] : all;
}

function finder({ name }, list) {
  const oninput = async ({ target }) => {
    const signal = nextValues();
    try {
      list.replaceChildren(...choices(await countsOf(name, { start: target.value, values: VALUES_FOUND }, signal)));
    } catch (error) {
      if (!signal.aborted) tell(list, error.message);
    }
  };
  return el("input", { type: "search", placeholder: "Find a value", ariaLabel: `Find a value of ${name}`, dataset: { key: `${name} finder` }, oninput });
}

function range({ name, type, low, high }, asked) {
  const typed = asked.find((term) => term.includes(".."))?.split("..") ?? ["", ""];
  const hint = (limit) => (limit === null ? "" : type === "date" ? limit.slice(0, 10) : Number(limit.toFixed(1)));
  const end = (word, value, limit) => el("input", { value, placeholder: hint(limit), ariaLabel: `${name} ${word}`, dataset: { key: `${name} ${word}` } });
  const ends = [end("from", typed[0], low), end("to", typed[1], high)];
  const onsubmit = (event) => {
    event.preventDefault();
    const term = ends.map((input) => input.value.replace(/\s/g, "")).join("..");
    askFor(name, term === ".." ? [] : [term]);
  };
  return el("form", { className: "range", onsubmit }, ...ends, el("button", { ariaLabel: `Filter on ${name}`, dataset: { key: `${name} range` } }, "Set"));
}

watch(["q", "path", "since", "until", "attempt"], load);

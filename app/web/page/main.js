// Running searches, and wiring the controls to the state.

import { clipName, get, post } from "./api.js";
import { card, keyframe, liked, showLike } from "./cards.js";
import { $, counted, el, tell } from "./dom.js";
import { play } from "./player.js";
import { drawSketch, onSketch } from "./sketch.js";
import { isAsking, isSketched, query, readAddress, state, writeAddress } from "./state.js";
import { loadStatus } from "./status.js";
import { operator } from "./syntax.js";
import { logAction, onTasks, openTaskId, submit } from "./task.js";

const PAGE = 48;
const MOST_SHOWN = 64;
const PICTURE_SIDE = 512;
const PROMPT_AFTER_MS = 250;
const settings = [...document.querySelectorAll("#filters input, #limits input")];
let hits = [];
let searching = null;

function change(changes) {
  const onlyTheView = Object.keys(changes).join() === "view" && state.q === $("q").value;
  if (!onlyTheView) liked.clear();
  Object.assign(state, { q: $("q").value }, changes);
  writeAddress();
  return search();
}

async function search() {
  searching?.abort();
  const { signal } = (searching = new AbortController());
  const asMap = state.view === "map";
  showState(asMap);
  try {
    $("results").ariaBusy = true;
    const found = asMap || isAsking() ? await post(asMap ? "map" : "search", { ...query(), task: openTaskId() }, signal) : [];
    tell($("message"), found.length ? counted(found.length, asMap ? "group" : "clip") : "Nothing was found. Try fewer conditions.");
    showHits(found, asMap);
  } catch (error) {
    if (signal.aborted) return;
    tell($("message"), error.message, true);
    showHits([], false);
  }
  $("results").ariaBusy = false;
}

function showState(asMap) {
  document.body.classList.toggle("empty", !asMap && !isAsking());
  document.title = state.q ? `${state.q} - reelmill` : "reelmill";
  $("q").value = state.q;
  $("prompts").replaceChildren();
  for (const input of settings) input.value = state[input.name];
  [$("as-grid").ariaPressed, $("as-map").ariaPressed] = [!asMap, asMap];
  const chips = [
    [state.like, "like a clip", { like: "" }],
    [state.picture, "like your picture", { picture: null }],
    [isSketched(), "sketch", { sketches: [] }],
    [state.feedback.length, `${counted(state.feedback.length, "round")} of feedback`, { feedback: [] }],
    ...["path", "since", "until"].map((key) => [state[key], `${key} ${state[key]}`, { [key]: "" }]),
  ];
  const chip = ([, label, without]) => el("button", { title: "Remove", onclick: () => change(without) }, `${label} ×`);
  $("chips").replaceChildren(...chips.filter(([isOn]) => isOn).map(chip));
  const [video_id, clip = 0] = state.like.split("#");
  if (video_id) $("chips").firstChild.prepend(keyframe({ video_id, clip }, ""));
  drawSketch();
}

function showHits(found, asMap) {
  hits = found;
  showLikes();
  $("results").classList.toggle("map", asMap);
  $("results").replaceChildren();
  showMore(asMap ? hits.length : PAGE);
  if ($("results").getBoundingClientRect().top < 0) scrollTo(0, 0);
}

function showMore(count) {
  for (const hit of hits.slice($("results").children.length).slice(0, count)) {
    const figure = card(hit);
    if ("row" in hit) figure.style.gridArea = `${hit.row + 1} / ${hit.column + 1}`;
    $("results").append(figure);
  }
  // Watching anew reports at once if the page is still not full.
  end.disconnect();
  end.observe($("more"));
}

const end = new IntersectionObserver(
  ([entry]) => {
    if (!entry.isIntersecting || $("results").children.length >= hits.length) return;
    showMore(PAGE);
    if (scrollY) logAction("scroll");
  },
  { rootMargin: "300px" },
);

function showLikes() {
  document.querySelectorAll(".card").forEach(showLike);
  $("rescore").hidden = !liked.size;
  $("rescore").textContent = `Search again with ${counted(liked.size, "like")}`;
}

function giveFeedback() {
  if (!liked.size) return;
  const seen = [...$("results").children].filter((figure) => figure.getBoundingClientRect().top < innerHeight);
  const shown = seen.slice(-MOST_SHOWN).map((figure) => figure.dataset.clip);
  change({ q: state.q, feedback: [...state.feedback, { liked: [...liked], shown }].slice(-20) });
}

const onClip = {
  play,
  async submit(hit) {
    if (openTaskId()) $("player").close();
    await submit(hit);
  },
  like(hit) {
    if (!liked.delete(clipName(hit))) liked.add(clipName(hit));
    logAction("like", hit);
    showLikes();
  },
  more(hit) {
    $("player").close();
    change({ q: "", like: clipName(hit), picture: null, sketches: [], feedback: [], view: "" });
  },
};

function addToQuery(text) {
  change({ q: `${$("q").value.trim()} ${text}`.trim(), feedback: [] });
}

async function usePicture(file) {
  try {
    const bitmap = await createImageBitmap(file);
    const scale = Math.min(1, PICTURE_SIDE / Math.max(bitmap.width, bitmap.height));
    const canvas = el("canvas", { width: Math.ceil(bitmap.width * scale), height: Math.ceil(bitmap.height * scale) });
    const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
    pen.fillRect(0, 0, canvas.width, canvas.height);
    pen.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    change({ picture: canvas.toDataURL("image/jpeg", 0.92).split(",")[1], feedback: [] });
  } catch {
    document.body.classList.remove("empty");
    tell($("message"), `${file.name} is not a picture that this browser can read.`, true);
  }
}

let prompting = null;
$("q").oninput = () => {
  clearTimeout(prompting);
  $("prompts").replaceChildren();
  const typed = $("q").value;
  const [start] = typed.match(/\p{L}{2,}$/u) ?? [];
  if (!start || !$("prompting").checked) return;
  prompting = setTimeout(async () => {
    const prompts = await get("prompts", { start }).catch(() => []);
    const offer = ({ word, hits: best }) =>
      el("button", { onclick: () => change({ q: typed.slice(0, -start.length) + word, feedback: [] }) }, word, ...best.map((hit) => keyframe(hit, "")));
    if ($("q").value === typed && state.q !== typed) $("prompts").replaceChildren(...prompts.map(offer));
  }, PROMPT_AFTER_MS);
};

$("search").onsubmit = async (event) => {
  event.preventDefault();
  await change({ feedback: [] });
};
$("q").onkeydown = (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  $("results").firstChild?.focus();
};
document.onkeydown = (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key.toLowerCase() === "f") giveFeedback();
  if (event.key !== "/") return;
  event.preventDefault();
  $("q").focus();
  $("q").select();
};
document.addEventListener("clip", ({ detail }) => onClip[detail.action](detail.hit));
for (const input of settings) input.onchange = () => change({ [input.name]: input.value });

function showTools(isShown) {
  $("tools").hidden = !isShown;
  $("show-tools").ariaExpanded = isShown;
  if (isShown) scrollTo(0, 0);
}

const refreshStatus = () => loadStatus().catch((error) => tell($("status-body"), error.message, true));
$("show-tools").onclick = () => showTools($("tools").hidden);
$("show-status").onclick = () => refreshStatus().then(() => $("status").showModal());
$("rescore").onclick = giveFeedback;
$("as-grid").onclick = () => change({ view: "" });
$("as-map").onclick = () => {
  logAction("map");
  change({ view: "map" });
};
$("add-step").onclick = () => {
  state.q = $("q").value = `${$("q").value.trim()} >> `;
  drawSketch();
  $("q").focus();
};
$("add-object").onclick = () => addToQuery(operator("object", $("object").value, $("place").value));
$("add-said").onclick = () => $("said").value.trim() && addToQuery(operator("said", $("said").value));
$("said").onkeydown = ({ key }) => void (key === "Enter" && $("add-said").click());
$("picture").onchange = ({ target }) => target.files[0] && usePicture(target.files[0]).then(() => (target.value = ""));
onSketch(() => change({ feedback: [] }));
onTasks({
  started() {
    showTools(false);
    change({ q: "", like: "", picture: null, sketches: [], feedback: [], view: "", path: "", since: "", until: "" });
    $("q").focus();
  },
  answered: async ({ video_id, clip }) => play((await get("context", { video: video_id, clip, around: 0 }))[0]),
});

onpopstate = () => {
  liked.clear();
  readAddress();
  search();
};
onpopstate();
refreshStatus();

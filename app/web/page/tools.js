// The panel of tools: settings, and what can be added to a query.

import { $, el, tell } from "./dom.js";
import { ask } from "./question.js";
import { change, state, watch } from "./state.js";
import { operator } from "./syntax.js";

const PICTURE_SIDE = 512;

function bindSetting(input) {
  watch([input.name], () => {
    if (input.value !== state[input.name]) input.value = state[input.name];
  });
  const isDate = input.type === "date";
  let gesture = {};
  const take = () => {
    // While a date is typed, it is empty, or in the years 2, 20 and 202. Its `min` makes those invalid.
    const isUnfinished = isDate && !input.validity.valid;
    const value = input.value.trim();
    if (!isUnfinished && value !== state[input.name]) ask({ [input.name]: value }, isDate ? gesture : null);
  };
  input.onchange = take;
  if (!isDate) return;
  input.onkeyup = take; // clearing the last part of a date changes no value
  input.onblur = () => (gesture = {});
}

async function asJpeg(file) {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, PICTURE_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = el("canvas", { width: Math.ceil(bitmap.width * scale), height: Math.ceil(bitmap.height * scale) });
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.92).split(",")[1];
}

const addToQuery = (text) => ask({ q: `${state.draft.trim()} ${text}`.trim() });

document.querySelectorAll("#filters input, #limits input").forEach(bindSetting);
watch(["tools"], () => {
  $("tools").hidden = !state.tools;
  $("show-tools").ariaExpanded = state.tools;
  if (state.tools) scrollTo(0, 0);
});

$("show-tools").onclick = () => change({ tools: !state.tools });
$("add-step").onclick = () => {
  change({ draft: `${state.draft.trim()} >> ` });
  $("q").focus();
};
$("add-object").onclick = () => addToQuery(operator("object", $("object").value, $("place").value));
$("add-said").onclick = () => {
  if ($("said").value.trim()) addToQuery(operator("said", $("said").value));
  $("said").value = "";
};
$("said").onkeydown = ({ key }) => {
  if (key === "Enter") $("add-said").click();
};
$("picture").onchange = async ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  const picture = await asJpeg(file).catch(() => null);
  target.value = "";
  tell($("picture-note"), picture ? "" : `${file.name} is not a picture that this browser can read.`, true);
  if (picture) ask({ picture, feedback: [], likes: [] });
};

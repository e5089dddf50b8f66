// The browser's history. Each search is an entry, and so is each dialog over it, so that Back closes a dialog.

import { fromAddress, toAddress } from "./address.js";

let written = null; // the state that the current entry holds
let lastGesture = null;
let afterClosing = null; // while the browser steps back over a closed dialog, the state to write once it has

const dialogs = (state) => Boolean(state.play) + Boolean(state.panel);
const isSameSearch = (a, b) => a.picture === b.picture && toAddress({ ...a, play: "" }) === toAddress({ ...b, play: "" });

/** The address, and what is too large or too personal for one. */
function readEntry() {
  const { picture = null, likes = [], panel = "" } = history.state ?? {};
  written = { ...fromAddress(location), picture, likes, panel };
  return written;
}

function put(method, state, notes) {
  const { picture, likes, panel } = state;
  const entry = { ...notes, picture, likes, panel };
  const address = new URL(toAddress(state), location.href).href;
  written = state;
  // Safari allows only a few writes a second.
  const isThere = method === "replaceState" && address === location.href && JSON.stringify(entry) === JSON.stringify(history.state);
  if (!isThere) history[method](entry, "", address);
}

function keepScroll() {
  if (!afterClosing && history.state?.scroll !== scrollY) history.replaceState({ ...history.state, scroll: scrollY }, "");
}

export const replaceEntry = (state) => put("replaceState", state, history.state);

export function writeEntry(state, gesture = null) {
  if (afterClosing) {
    afterClosing = state;
    return;
  }
  const opened = dialogs(state) - dialogs(written);
  const closesEntry = opened < 0 && history.state?.isDialog;
  if (!isSameSearch(state, written)) {
    const replaces = closesEntry || (gesture && gesture === lastGesture);
    lastGesture = gesture;
    keepScroll();
    put(replaces ? "replaceState" : "pushState", state, {});
  } else if (opened > 0) {
    keepScroll();
    put("pushState", state, { isDialog: true, scroll: scrollY });
  } else if (closesEntry) {
    afterClosing = state;
    history.back();
  } else {
    replaceEntry(state);
  }
}

/** Calls `arrived` with an entry's state and scroll position: now, and after each Back or Forward. */
export function followHistory(arrived) {
  history.scrollRestoration = "manual"; // the browser would try before the results are there
  addEventListener("scrollend", keepScroll);
  addEventListener("popstate", () => {
    const entry = readEntry();
    const waiting = afterClosing;
    afterClosing = null;
    lastGesture = null;
    if (waiting) writeEntry(waiting);
    else arrived(entry, history.state?.scroll ?? 0);
  });
  if (history.state?.panel) history.replaceState({ ...history.state, panel: "", isDialog: false }, "");
  arrived(readEntry(), history.state?.scroll ?? 0);
}

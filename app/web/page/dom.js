// Building the page. Text only ever becomes a text node, so no file name or transcript is read as markup.

export const $ = (id) => document.getElementById(id);

export function el(tag, { dataset, style, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(element.dataset, dataset);
  Object.assign(element.style, style);
  element.append(...children.filter(Boolean));
  return element;
}

export function tell(place, text, isError = false) {
  if (place.textContent !== text) place.textContent = text; // or a screen reader would say it again
  place.classList.toggle("error", isError);
}

/** Replaces the children, and keeps the focus on the element that has the same `data-key`. */
export function redraw(place, children) {
  const hadFocus = place.contains(document.activeElement);
  const { key } = document.activeElement.dataset;
  place.replaceChildren(...children);
  if (!hadFocus) return;
  const keyed = [...place.querySelectorAll("[data-key]:not(:disabled)")];
  (keyed.find((element) => element.dataset.key === key) ?? keyed[0])?.focus({ preventScroll: true });
}

export function showDialog(dialog, isOpen) {
  if (isOpen === dialog.open) return;
  if (isOpen) dialog.showModal();
  else dialog.close();
}

/** The key in lower case, or nothing if it is meant for a field or for the browser. */
export function shortcut(event) {
  const isTyping = event.target.matches("select, input:not([type=checkbox])");
  return isTyping || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey ? "" : event.key.toLowerCase();
}

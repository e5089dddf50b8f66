// What the page must know of a query's syntax. tasks/search/syntax.py is the authority.

const QUOTED = /(?<![\p{L}\p{N}_])["“][^"“”]*["”](?![\p{L}\p{N}_])/gu;
const PROSE = /[^:]*(?::[^\p{L}\p{N}_\s"“]*(?:\s|$)|:\/\/|:\\|::|\d:\d)/u;
// Any name will do: a catalog's steps bring their own, and the server refuses those that it does not know.
const OPERATOR = /\p{L}[\p{L}\p{N}_.-]*:(?:["“][^"“”]*["”])?\S*/u;
const TERM = new RegExp(`(${QUOTED.source})|(?<!\\S)(?!${PROSE.source})${OPERATOR.source}`, "gu");

export function stepsOf(query) {
  const parts = [""];
  query.split(new RegExp(`(${QUOTED.source})`, "u")).forEach((piece, number) => {
    const [first, ...later] = number % 2 ? [piece] : piece.split(">>");
    parts.push(parts.pop() + first, ...later);
  });
  return parts;
}

export const sentenceOf = (query) =>
  stepsOf(query).map((step) => step.replace(TERM, (_, quoted) => quoted ?? " ")).join(" ").replace(/\s+/g, " ").trim();

export const operator = (name, value, place = "") => `${name}:"${value.replace(/["“”]/g, "")}"${place && `@${place}`}`;

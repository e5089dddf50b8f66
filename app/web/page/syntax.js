// What the page must know of a query's syntax. tasks/search/syntax.py is the authority.

const QUOTED = /(?<![\p{L}\p{N}_])["“][^"“”]*["”](?![\p{L}\p{N}_])/gu;
const PROSE = /[^:]*(?::[^\p{L}\p{N}_\s"“]*(?:\s|$)|:\/\/|:\\|::|\d:\d)/u;
// Any name will do: a catalog's steps bring their own, and the server refuses those that it does not know.
const VALUE = /(?:["“][^"“”]*["”]|\S)*/u;
const OPERATOR = new RegExp(`[-\\u2010-\\u2015\\u2212]?\\p{L}[\\p{L}\\p{M}\\p{N}_.-]*:${VALUE.source}`, "u");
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

const filterOn = (field) => new RegExp(`${QUOTED.source}|(?:^|\\s+)${RegExp.escape(field)}:(${VALUE.source})`, "giu");

/** The values that a query asks of a field, as they were typed. `rights:a|"b c"` has two. */
export const valuesAsked = (query, field) =>
  [...query.matchAll(filterOn(field))].flatMap(([, values]) => values?.match(/(?:["“][^"“”]*["”]|[^|])+/gu) ?? []);

/** The query with any of these values asked of the field, in place of those that were. */
export function withValues(query, field, values) {
  const rest = query.replace(filterOn(field), (term, asked) => (asked === undefined ? term : "")).trim();
  return values.length ? `${rest} ${field}:${values.join("|")}`.trim() : rest;
}

/** Only the query's filters on these fields. */
export function filtersOf(query, fields) {
  const terms = [...stepsOf(query).join(" ").matchAll(TERM)];
  const isFilter = ([term, quoted]) => !quoted && fields.includes(term.match(/\p{L}[^:]*/u)[0].toLowerCase());
  return terms.filter(isFilter).map(([term]) => term).join(" ");
}

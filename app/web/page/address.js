// The one mapping between the state and the address.

const PLAIN = ["q", "path", "since", "until", "per_video", "per_shot", "context", "like", "view", "cell", "play"];
const NESTED = ["sketches", "feedback"]; // these are long, and after the # no server has to take them

export function fromAddress({ search, hash }) {
  const plain = new URLSearchParams(search);
  const nested = new URLSearchParams(hash.slice(1));
  return Object.fromEntries([...PLAIN.map((key) => [key, plain.get(key) ?? ""]), ...NESTED.map((key) => [key, listIn(nested.get(key))])]);
}

export function toAddress(state) {
  const plain = new URLSearchParams(PLAIN.filter((key) => state[key]).map((key) => [key, state[key]]));
  const nested = new URLSearchParams(NESTED.filter((key) => state[key].length).map((key) => [key, JSON.stringify(state[key])]));
  return `./${plain.size ? `?${plain}` : ""}${nested.size ? `#${nested}` : ""}`;
}

function listIn(text) {
  try {
    return JSON.parse(text).map((item) => (typeof item === "object" && item) || {});
  } catch {
    return [];
  }
}

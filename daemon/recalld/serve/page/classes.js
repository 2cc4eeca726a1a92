// The review screen's classes: their keys, which never move, and finding them by a few letters.
const KEYS = [..."1234567890"];
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** Each class, in the order in which this browser first saw it. */
export function inStableOrder(model, { classes, closed }) {
  if (closed) return classes;
  const seen = JSON.parse(localStorage.getItem(`classes ${model}`) ?? "[]");
  const ordered = [...new Set([...seen.filter((name) => classes.includes(name)), ...classes])];
  localStorage.setItem(`classes ${model}`, JSON.stringify(ordered));
  return ordered;
}

/** By class. Where classes are numbers, no key may stand for another number than its own. */
export function keysOf(classes) {
  const numbered = classes.some((name) => /^\d/.test(name));
  if (!numbered) return new Map(classes.slice(0, KEYS.length).map((name, at) => [name, KEYS[at]]));
  const isPlain = (name) => KEYS.includes(name) && !classes.some((other) => other !== name && other.startsWith(name));
  return new Map(classes.filter(isPlain).map((name) => [name, name]));
}

/** The best first: the very name, those that begin so, and those that hold it. */
export function matching(classes, typed) {
  const sought = folded(typed);
  const rank = (name) => (name === typed ? 0 : folded(name) === sought ? 1 : folded(name).startsWith(sought) ? 2 : 3);
  return classes.filter((name) => folded(name).includes(sought)).sort((a, b) => (typed ? rank(a) - rank(b) : 0));
}

export const isKnown = (classes, typed) => classes.some((name) => folded(name) === folded(typed));

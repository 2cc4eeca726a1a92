// The words, numbers and tables that every card is made of.
import { html } from "./dom.js";

export const RATIOS = { accuracy: "Accuracy", precision: "Precision", recall: "Recall", f1: "F1" };
export const share = (value) => (value == null ? "–" : value.toFixed(3));
export const signed = (value) => (value > 0 ? "+" : "") + share(value);
export const percent = (value) => (value == null ? "–" : `${(100 * value).toFixed(1)}%`);
export const amount = (value) => value?.toLocaleString("en", { maximumFractionDigits: 2 }) ?? "–";
export const clock = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const note = (...text) => html("p", { class: "note" }, ...text);
export const banner = (tone, ...text) => html("p", { class: `banner ${tone}` }, ...text);
export const interval = (ratios, ratio) =>
  `${ratio}_lower` in ratios ? `${share(ratios[`${ratio}_lower`])} to ${share(ratios[`${ratio}_upper`])}` : "";

export const subject = (goal) =>
  goal.metric.replace("_f1", " F1").replace("f1", "F1") + (goal.class ? ` of ${goal.class}` : "") +
  (goal.segment ? `, ${goal.segment} ${goal.value}` : "");

export function span(milliseconds) {
  const units = [["days", 864e5], ["hours", 36e5], ["minutes", 6e4]];
  const [name, size] = units.find(([, length]) => milliseconds >= 2 * length) ?? ["s", 1000];
  return `${Math.max(0, Math.round(milliseconds / size))} ${name}`;
}

const TONES = { breached: "bad", worse: "bad", met: "good", better: "good", "no worse": "good" };
export const badge = (state) =>
  state ? html("span", { class: `badge ${TONES[state] ?? "warn"}` }, state) : html("span", { class: "faint" }, "none set");

// What is chosen lives in the address, so that a view can be linked to.
export const choice = () => new URLSearchParams(location.hash.slice(1));

export function address(changes) {
  const wanted = Object.entries({ ...Object.fromEntries(choice()), ...changes });
  return `#${new URLSearchParams(wanted.filter(([, value]) => value))}`;
}

export const link = (changes, text, current) => html("a", { href: address(changes), "aria-current": current }, text);

/** The first `words` columns are set left, and the rest right. They also tell a row from others. */
export function table(headings, rows, words = 1, key = (row) => row.slice(0, words)) {
  const cells = (tag, row) => row.map((cell, at) => html(tag, at < words ? { class: "words" } : {}, cell));
  const line = (row) => html("tr", { "data-key": key(row).map((cell) => cell?.firstChild?.textContent ?? cell) }, cells("td", row));
  return html("table", {}, html("thead", {}, html("tr", {}, cells("th", headings))), html("tbody", {}, rows.map(line)));
}

export function figures(pairs) {
  const each = ([name, value]) => html("div", { "data-key": name }, html("dt", {}, name), html("dd", {}, value));
  return pairs.length > 0 && html("dl", { class: "figures" }, pairs.map(each));
}

/** The page of each long list, by its name. */
export const pages = new Map();

/** `draw` makes a table of one page of the items. */
export function paged(name, items, draw, size = 10) {
  if (!items.length) return [];
  const last = Math.ceil(items.length / size) - 1;
  const at = Math.min(last, pages.get(name) ?? 0);
  const turn = (to, text) =>
    html("button", { "data-list": name, "data-page": Math.max(0, to), "aria-disabled": to < 0 || to > last }, text);
  const range = `${amount(at * size + 1)} to ${amount(Math.min(items.length, at * size + size))} of ${amount(items.length)}`;
  return [
    draw(items.slice(at * size, at * size + size)),
    last > 0 && html("p", { class: "note pager" }, turn(at - 1, "Previous"), html("span", {}, range), turn(at + 1, "Next")),
  ];
}

export function mistakes(examples) {
  const scored = examples.some((each) => each.score != null);
  const names = Object.keys(examples[0].segments);
  const row = (each) => [
    each.id ?? "–", clock(each.time), `${each.answer}`, `${each.prediction}`,
    ...names.map((name) => each.segments[name]), ...(scored ? [share(each.score)] : []),
  ];
  return table(["id", "time", "answer", "prediction", ...names, ...(scored ? ["score"] : [])], examples.map(row), 4 + names.length);
}

/** The reply's JSON. For a status that is not 200, it has `error`. */
export async function ask(path, query) {
  const given = Object.entries(query).filter(([, value]) => value);
  const url = new URL(`${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
  const reply = await fetch(url, { signal: AbortSignal.timeout(30000) });
  return reply.status === 401 ? { error: "recalld wants its read token. Reload the page." } : reply.json();
}

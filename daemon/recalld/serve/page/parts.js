// The words, numbers and tables that every card is made of.
import { html } from "./dom.js";

export const RATIOS = { accuracy: "Accuracy", precision: "Precision", recall: "Recall", f1: "F1" };
export const share = (value) => (value == null ? "–" : value.toFixed(3));
export const signed = (value) => (value > 0 ? "+" : "") + share(value);
export const percent = (value) => (value == null ? "–" : `${(100 * value).toFixed(1)}%`);
export const amount = (value) => value?.toLocaleString("en", { maximumFractionDigits: 2 }) ?? "–";
export const counted = (number, thing) => `${amount(number)} ${thing}${number === 1 ? "" : "s"}`;
export const note = (...text) => html("p", { class: "note" }, ...text);
export const banner = (tone, ...text) => html("p", { class: `banner ${tone}` }, ...text);
export const interval = (ratios, ratio) =>
  `${ratio}_lower` in ratios ? `${share(ratios[`${ratio}_lower`])} to ${share(ratios[`${ratio}_upper`])}` : "";

export const subject = (goal) =>
  goal.metric.replace("f1", "F1").replaceAll("_", " ") + (goal.class ? ` of ${goal.class}` : "") +
  (goal.segment ? ` where ${goal.segment} is ${goal.value}` : "");

/** With no class, precision, recall and F1 are macro averages. */
export const titled = (ratio, class_) => RATIOS[ratio] + (ratio === "accuracy" ? "" : class_ ? ` of ${class_}` : ", macro average");

/** Every time is shown in the zone of the daemon's history, so that all agree with its days. */
export const zone = { name: "UTC" };
export const clock = (time, timeStyle = "medium") =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle, timeZone: zone.name });

export function span(milliseconds) {
  const units = [["days", 864e5], ["hours", 36e5], ["minutes", 6e4]];
  const [name, size] = units.find(([, length]) => milliseconds >= 2 * length) ?? ["s", 1000];
  return `${Math.max(0, Math.round(milliseconds / size))} ${name}`;
}

const TONES = { breached: "bad", worse: "bad", met: "good", better: "good", "too wide": "bad", "no worse": "good" };
export const badge = (state) =>
  state ? html("span", { class: `badge ${TONES[state] ?? "warn"}` }, state) : html("span", { class: "faint" }, "none set");

/**
 * The first `words` columns are set left, and the rest right. They also tell a row from others.
 * On a phone, a row of over four cells becomes a few lines, in which each figure has its heading.
 */
export function table(headings, rows, words = 1, key = (row) => row.slice(0, words)) {
  const cell = (tag) => (content, at) => html(tag, {
    class: at < words ? "words" : null,
    "data-heading": at > 0 && typeof headings[at] === "string" ? headings[at] : null,
  }, content);
  const line = (row) => html("tr", { "data-key": key(row).map((each) => each?.firstChild?.textContent ?? each) }, row.map(cell("td")));
  const isWide = headings.length > 4 && typeof headings[0] === "string";
  return html("table", { class: isWide ? "wide" : null },
    html("thead", {}, html("tr", {}, headings.map(cell("th")))), html("tbody", {}, rows.map(line)));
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

export const listed = (name, items, headings, row, words, size) =>
  paged(name, items, (some) => table(headings, some.map(row), words), size);

export function mistakes(examples) {
  const scored = examples.some((each) => each.score != null);
  const names = Object.keys(examples[0].segments);
  const row = (each) => [
    each.id ?? "–", clock(each.time), `${each.answer}`, `${each.prediction}`,
    ...names.map((name) => each.segments[name]), ...(scored ? [share(each.score)] : []),
  ];
  return table(["id", "time", "answer", "prediction", ...names, ...(scored ? ["score"] : [])], examples.map(row), 4 + names.length);
}


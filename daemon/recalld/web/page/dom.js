// Elements are built from text nodes only, so a class or model name can never become markup.

export const $ = (id) => document.getElementById(id);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const share = (value) => (value == null ? "–" : value.toFixed(3));
export const amount = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });
export const clock = (time) => new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
export const note = (text) => html("p", { class: "note" }, text);

export function badge(state) {
  const tone = { breached: "bad", met: "good", "too little data": "warn" }[state];
  return tone ? html("span", { class: `badge ${tone}` }, state) : html("span", { class: "faint" }, "none set");
}

/** The first `words` columns are set left, and the rest right. */
export function table(headings, rows, words = 1) {
  const cells = (tag, row) => row.map((cell, at) => html(tag, at < words ? { class: "words" } : {}, cell));
  const body = html("tbody", {}, rows.map((row) => html("tr", {}, cells("td", row))));
  return html("table", {}, html("thead", {}, html("tr", {}, cells("th", headings))), body);
}

export function figures(pairs) {
  const each = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return html("dl", { class: "figures" }, pairs.map(each));
}

/** Fill a part of the page, or hide its card if there is nothing to show. */
export function fill(id, ...children) {
  const shown = children.flat().filter(Boolean);
  $(id).replaceChildren(...shown);
  $(id).closest(".card").hidden = !shown.length;
}

/** Changes the options only if they differ, so that an open menu survives a refresh. */
export function offer(select, options) {
  const wanted = JSON.stringify(options);
  if (select.dataset.options === wanted) return;
  const chosen = select.value;
  select.dataset.options = wanted;
  select.replaceChildren(...options.map(([value, text]) => html("option", { value }, text)));
  select.value = chosen;
}

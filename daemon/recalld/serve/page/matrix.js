import { html } from "./dom.js";
import { amount, note } from "./parts.js";
import { readable } from "./readings.js";

const brief = (count) => (count < 10000 ? amount(Math.round(count * 10) / 10) : count.toLocaleString("en", { notation: "compact" }));

/** Cut short round the place where each name parts from the one most like it. */
function shortened(names, most) {
  const shared = (a, b) => [...a].findIndex((letter, at) => letter !== [...b][at]);
  return names.map((name) => {
    const letters = [...name];
    if (letters.length <= most) return name;
    const parts = Math.max(0, ...names.map((other) => shared(name, other)));
    const start = parts < most - 2 ? 0 : Math.min(parts - 3, letters.length - most + 1);
    return (start ? "…" : "") + letters.slice(start, start + most - 1).join("") + (start + most - 1 < letters.length ? "…" : "");
  });
}

/** `unit` says what is counted. */
export function heatMap({ classes, rows, left_out: leftOut }, supports, unit) {
  const short = shortened(classes, 12);
  const readings = rows.flatMap((row, r) => row.map((count, c) => ({ text: `answer ${classes[r]}, prediction ${classes[c]}: ${amount(count)}` })));
  const heading = (at, scope) => html("th", { title: classes[at], scope }, short[at]);
  const cell = (chosen, r) => (count, c) => html("td", {
    "data-at": r * classes.length + c,
    title: readings[r * classes.length + c].text,
    class: chosen === readings[r * classes.length + c] ? "chosen" : null,
    style: `--tone: var(--${r === c ? "accent" : "bad"}); --depth: ${count && 60 * Math.sqrt(count / supports.get(classes[r]))}%`,
  }, brief(count));
  const size = classes.length > 8 ? "dense" : classes.length > 4 ? "middling" : "";
  const draw = (chosen, attributes) => html("table", { ...attributes, class: `heat ${size}`, "aria-label": "Confusion matrix" },
    html("thead", {}, html("tr", {}, html("th"), classes.map((_, at) => heading(at, "col")))),
    html("tbody", {}, rows.map((row, r) => html("tr", {}, heading(r, "row"), row.map(cell(chosen, r))))));
  const cut = leftOut ? ` These are the ${classes.length} classes of the commonest mistakes. Classes left out: ${amount(leftOut)}.` : "";
  return [
    readable("matrix", readings, draw, classes.length),
    note(`It counts ${unit}. Rows are answers, columns are predictions, and shade is the share of the row. `,
      `Tap a cell, or use the arrow keys, to read it.${cut}`),
  ];
}

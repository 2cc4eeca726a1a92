// Reads out one point of a chart, or one cell of a matrix, that a tap or the arrow keys chose.
import { html } from "./dom.js";

const charts = new Map();
export const cursors = new Map();

/**
 * `readings` each have `text`, and for a chart `x` and `y`. In a matrix, `columns` make a row.
 * `draw` takes the chosen reading, and the attributes that its element must have.
 */
export function readable(name, readings, draw, columns = 1) {
  charts.set(name, { readings, columns });
  const chosen = readings[cursors.get(name)];
  return [
    draw(chosen, { tabindex: 0, "data-chart": name }),
    html("output", { class: "note reading" }, chosen?.text),
  ];
}

function choose(name, at) {
  cursors.set(name, Math.max(0, Math.min(charts.get(name).readings.length - 1, at)));
  dispatchEvent(new Event("redraw"));
}

function nearest(chart, { clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(chart.getScreenCTM().inverse());
  const distances = charts.get(chart.dataset.chart).readings.map((each) => Math.hypot(each.x - x, (each.y - y) / 4));
  return distances.indexOf(Math.min(...distances));
}

document.addEventListener("click", (event) => {
  const chart = event.target.closest("[data-chart]");
  const at = chart instanceof SVGElement ? nearest(chart, event) : event.target.dataset.at;
  if (chart && at != null) choose(chart.dataset.chart, Number(at));
});

document.addEventListener("keydown", (event) => {
  const name = event.target.dataset?.chart;
  if (!name) return;
  const { columns } = charts.get(name);
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -Infinity, End: Infinity }[event.key];
  if (!step) return;
  event.preventDefault();
  choose(name, cursors.has(name) || step === Infinity ? (cursors.get(name) ?? 0) + step : 0);
});

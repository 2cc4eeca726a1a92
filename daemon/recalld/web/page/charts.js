import { html, svg } from "./dom.js";
import { amount, note } from "./parts.js";

const path = (points, kind) =>
  svg("path", { class: kind, d: points.map(([x, y], at) => `${at ? "L" : "M"}${x},${y}`).join("") + (points.length ? "h0" : "") });
const text = (x, y, words, anchor = "end") => svg("text", { x, y, "text-anchor": anchor }, words);

/** Scales for ratios over time, in a box of this size, and the two lines that frame them. */
function frame(values, start, end, width, height) {
  const low = Math.floor(Math.max(0, Math.min(...values) - 0.02) * 20) / 20;
  const high = Math.ceil(Math.min(1, Math.max(...values) + 0.02) * 20) / 20;
  const x = (time) => 28 + (width - 28) * Math.min(1, Math.max(0, (time - start) / (end - start)));
  const y = (value) => height - 14 - ((height - 18) * (Math.min(high, Math.max(low, value)) - low)) / (high - low);
  const level = (value, kind) => path([[28, y(value)], [width, y(value)]], kind);
  const guides = [low, high].map((value) => [level(value, "guide"), text(24, y(value) + 3, value.toFixed(2))]);
  return { x, y, level, guides };
}

export function trendLine(trend, ratio, target, onset) {
  const points = trend.points.filter((point) => point[ratio] != null);
  if (!points.length) return null;
  const values = [...points.map((point) => point[ratio]), ...(target ? [target] : [])];
  const { x, y, level, guides } = frame(values, trend.start, trend.end, 240, 68);
  return svg("svg", { viewBox: "0 0 240 68", role: "img", "aria-label": `${ratio} over ${trend.window}` },
    onset && svg("rect", { class: "onset", x: x(onset), y: 4, width: Math.max(1, 240 - x(onset)), height: 50 }, svg("title", {}, "Since the drop began")),
    guides, target && level(target, "target"),
    path(points.map((point) => [x(point.time), y(point[ratio])]), "line"),
    text(28, 67, `${trend.window} ago`, "start"), text(240, 67, "now"));
}

/** A point for each period, with its interval. A hollow one is not complete. */
export function periodChart(periods, ratio, title, name) {
  const points = periods.filter((each) => each[ratio] != null);
  if (!points.length) return null;
  const { x, y, guides } = frame(points.map((each) => each[ratio]), periods[0].time, periods.at(-1).time, 340, 100);
  const range = (each) => `${ratio}_lower` in each && path(["lower", "upper"].map((end) => [x(each.time), y(each[`${ratio}_${end}`])]), "range");
  return html("figure", {}, html("figcaption", {}, title),
    svg("svg", { viewBox: "0 0 344 100", role: "img", "aria-label": `${title} by period` },
      guides, points.map(range), path(points.filter((each) => each.complete).map((each) => [x(each.time), y(each[ratio])]), "line"),
      points.filter((each) => !each.complete).map((each) => svg("circle", { class: "open", r: 2.5, cx: x(each.time), cy: y(each[ratio]) })),
      text(28, 99, name(periods[0]), "start"), text(340, 99, name(periods.at(-1)))));
}

/** A curve in the unit square, with one point of it marked. */
export function unitPlot(title, across, points, { marked, diagonal, dots } = {}) {
  const at = ([x, y]) => [26 + 288 * x, 186 - 180 * y];
  const dot = (point, kind, r) => svg("circle", { class: kind, r, cx: at(point)[0], cy: at(point)[1] });
  const guide = (from, to) => path([at(from), at(to)], "guide");
  const grid = [0, 0.5, 1].flatMap((v) => [
    guide([0, v], [1, v]), guide([v, 0], [v, 1]),
    text(21, at([0, v])[1] + 3, v), text(at([v, 0])[0], 198, v, "middle"),
  ]);
  const plot = svg("svg", { viewBox: "0 0 320 212", role: "img", "aria-label": title },
    grid, diagonal && guide([0, 0], [1, 1]), path(points.map(at), "line"),
    dots && points.map((point) => dot(point, "dot", 3.5)), marked && dot(marked, "dot chosen", 5),
    text(170, 210, across, "middle"));
  return html("figure", {}, html("figcaption", {}, title), plot);
}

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

export function heatMap({ classes, rows, left_out: leftOut }, supports) {
  const short = shortened(classes, 12);
  const heading = (at, scope) => html("th", { title: classes[at], scope }, short[at]);
  const line = (row, r) => html("tr", {}, heading(r, "row"), row.map((count, c) => html("td", {
    title: `answer ${classes[r]}, prediction ${classes[c]}: ${amount(count)}`,
    style: `--tone: var(--${r === c ? "accent" : "bad"}); --depth: ${count && 60 * Math.sqrt(count / supports.get(classes[r]))}%`,
  }, amount(count))));
  const top = html("tr", {}, html("th"), classes.map((_, at) => heading(at, "col")));
  const cut = leftOut ? ` These are the ${classes.length} classes of the commonest mistakes; ${amount(leftOut)} are left out.` : "";
  return [
    html("table", { class: classes.length > 8 ? "heat dense" : "heat" }, html("thead", {}, top), html("tbody", {}, rows.map(line))),
    note(`Rows are answers, and columns predictions. Shade is the share of the row.${cut}`),
  ];
}

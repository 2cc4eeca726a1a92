import { html, svg } from "./dom.js";
import { clock, interval, share } from "./parts.js";
import { readable } from "./readings.js";

const path = (points, kind) =>
  svg("path", { class: kind, d: points.map(([x, y], at) => `${at ? "L" : "M"}${x},${y}`).join("") + (points.length ? "h0" : "") });
const text = (x, y, words, anchor = "end") => svg("text", { x, y, "text-anchor": anchor }, words);
const dot = ([cx, cy], kind, r) => svg("circle", { class: kind, r, cx, cy });
const cursor = (chosen) => chosen && dot([chosen.x, chosen.y], "cursor", 5);
const ends = (point, ratio) => ["lower", "upper"].map((end) => point[`${ratio}_${end}`] ?? point[ratio]);
const withInterval = (point, ratio) => share(point[ratio]) + (`${ratio}_lower` in point ? ` (${interval(point, ratio)})` : "");

/** Scales for ratios over time, in a box of this size, and the two lines that frame all the values. */
function frame(values, start, end, width, height) {
  const low = Math.floor(Math.max(0, Math.min(...values) - 0.02) * 20) / 20;
  const high = Math.ceil(Math.min(1, Math.max(...values) + 0.02) * 20) / 20;
  const x = (time) => 28 + (width - 28) * Math.min(1, Math.max(0, (time - start) / (end - start)));
  const y = (value) => height - 14 - ((height - 18) * (value - low)) / (high - low);
  const level = (value, kind) => path([[28, y(value)], [width, y(value)]], kind);
  const guides = [low, high].map((value) => [level(value, "guide"), text(24, y(value) + 3, value.toFixed(2))]);
  return { x, y, level, guides };
}

/** A line must not cross a time of which nothing is known. */
function unbroken(points) {
  const runs = [];
  for (const point of points) {
    if (runs.at(-1)?.at(-1).end === point.time) runs.at(-1).push(point);
    else runs.push([point]);
  }
  return runs;
}

export function trendLine(trend, ratio, target, onset) {
  const points = trend.points.filter((point) => point[ratio] != null);
  if (!points.length) return null;
  const values = [...points.flatMap((point) => ends(point, ratio)), ...(target ? [target] : [])];
  const { x, y, level, guides } = frame(values, trend.start, trend.end, 240, 68);
  const place = (point, time = (point.time + point.end) / 2) => [x(time), y(point[ratio])];
  const line = (run) => path([place(run[0], run[0].time), ...run.map((each) => place(each)), place(run.at(-1), run.at(-1).end)], "line");
  const edge = (run, end) => run.flatMap((each) => [each.time, each.end].map((time) => [x(time), y(ends(each, ratio)[end])]));
  const band = (run) => path([...edge(run, 0), ...edge(run, 1).reverse()], "band");
  const readings = points.map((each) => ({ x: place(each)[0], y: place(each)[1], text: `From ${clock(each.time)}: ${withInterval(each, ratio)}` }));
  return readable(`trend ${ratio}`, readings, (chosen, attributes) =>
    svg("svg", { ...attributes, viewBox: "0 0 240 68", role: "img", "aria-label": `${ratio} over ${trend.window}` },
      onset && svg("rect", { class: "onset", x: x(onset), y: 4, width: Math.max(1, 240 - x(onset)), height: 50 }, svg("title", {}, "Since the drop began")),
      guides, unbroken(points).map(band), target && level(target, "target"), unbroken(points).map(line), cursor(chosen),
      text(28, 67, `${trend.window} ago`, "start"), text(240, 67, "now")));
}

/** A point for each period, with its interval. A hollow one is not complete. */
export function periodChart(periods, ratio, title, name, now) {
  const points = periods.filter((each) => each[ratio] != null);
  if (!points.length) return null;
  const last = periods.at(-1);
  const { x, y, guides } = frame(points.flatMap((each) => ends(each, ratio)), periods[0].time, last.silence ? now : last.end, 340, 100);
  const place = (each, value = each[ratio]) => [x((each.time + each.end) / 2), y(value)];
  const readings = points.map((each) => ({ x: place(each)[0], y: place(each)[1], text: `${name(each.period)}: ${withInterval(each, ratio)}` }));
  const draw = (chosen, attributes) => svg("svg", { ...attributes, viewBox: "0 0 344 100", role: "img", "aria-label": `${title} by period` },
    guides, points.map((each) => path(ends(each, ratio).map((value) => place(each, value)), "range")),
    unbroken(points.filter((each) => each.complete)).map((run) => (run.length > 1 ? path(run.map((each) => place(each)), "line") : dot(place(run[0]), "dot", 3))),
    points.filter((each) => !each.complete).map((each) => dot(place(each), "open", 2.5)), cursor(chosen),
    text(28, 99, name(periods[0].period), "start"), text(340, 99, last.silence ? "now" : name(last.period)));
  return html("figure", {}, html("figcaption", {}, title), readable(`history ${ratio}`, readings, draw));
}

/** A curve in the unit square, with one point of it marked. `up` and `across` name its axes. */
export function unitPlot(title, [across, up], points, { marked, diagonal, dots } = {}) {
  const at = ([x, y]) => [26 + 288 * x, 186 - 180 * y];
  const guide = (from, to) => path([at(from), at(to)], "guide");
  const grid = [0, 0.5, 1].flatMap((v) => [
    guide([0, v], [1, v]), guide([v, 0], [v, 1]),
    text(21, at([0, v])[1] + 3, v), text(at([v, 0])[0], 198, v, "middle"),
  ]);
  const readings = points.map((each) => ({ x: at(each)[0], y: at(each)[1], text: `${across} ${share(each[0])}, ${up} ${share(each[1])}` }));
  const draw = (chosen, attributes) => svg("svg", { ...attributes, viewBox: "0 0 320 212", role: "img", "aria-label": title },
    grid, diagonal && guide([0, 0], [1, 1]), path(points.map(at), "line"),
    dots && points.map((point) => dot(at(point), "dot", 3.5)), marked && dot(at(marked), "dot chosen", 5), cursor(chosen),
    text(170, 210, across, "middle"));
  return html("figure", {}, html("figcaption", {}, `${title}: ${up}`), readable(title, readings, draw));
}

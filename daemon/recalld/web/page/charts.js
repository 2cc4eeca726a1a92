import { amount, html, note, svg } from "./dom.js";

const path = (points, kind) =>
  svg("path", { class: kind, d: points.map(([x, y], at) => `${at ? "L" : "M"}${x},${y}`).join("") + "h0" });
const text = (x, y, words, anchor = "end") => svg("text", { x, y, "text-anchor": anchor }, words);

export function trendLine(trend, ratio, target) {
  const points = trend.points.filter((point) => point[ratio] != null);
  if (!points.length) return null;
  const values = [...points.map((point) => point[ratio]), ...(target ? [target] : [])];
  const low = Math.floor(Math.max(0, Math.min(...values) - 0.02) * 20) / 20;
  const high = Math.ceil(Math.min(1, Math.max(...values) + 0.02) * 20) / 20;
  const x = (time) => 28 + 212 * Math.min(1, Math.max(0, (time - trend.start) / (trend.end - trend.start)));
  const y = (value) => 54 - (50 * (value - low)) / (high - low);
  const level = (value, kind) => path([[28, y(value)], [240, y(value)]], kind);
  return svg("svg", { viewBox: "0 0 240 68", role: "img", "aria-label": `${ratio} over ${trend.window}` },
    [low, high].flatMap((value) => [level(value, "guide"), text(24, y(value) + 3, value.toFixed(2))]),
    target ? level(target, "target") : null,
    path(points.map((point) => [x(point.time), y(point[ratio])]), "line"),
    text(28, 67, `${trend.window} ago`, "start"), text(240, 67, "now"));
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

export function heatMap({ classes, rows, left_out: leftOut }, supports) {
  const heading = (name, scope) => html("th", { title: name, scope }, name);
  const line = (row, r) => html("tr", {}, heading(classes[r], "row"), row.map((count, c) => {
    const title = `answer ${classes[r]}, prediction ${classes[c]}: ${amount(count)}`;
    const cell = html("td", { title }, amount(count));
    cell.style.setProperty("--tone", r === c ? "var(--accent)" : "var(--bad)");
    cell.style.setProperty("--depth", `${count && 60 * Math.sqrt(count / supports.get(classes[r]))}%`);
    return cell;
  }));
  const top = html("tr", {}, html("th"), classes.map((name) => heading(name, "col")));
  const cut = leftOut ? ` These are the ${classes.length} classes with the most mistakes; ${amount(leftOut)} are left out.` : "";
  return [
    html("table", { class: classes.length > 8 ? "heat dense" : "heat" },
      html("thead", {}, top), html("tbody", {}, rows.map(line))),
    note(`Rows are answers, and columns predictions. Shade is the share of the row.${cut}`),
  ];
}

import { periodChart } from "./charts.js";
import { fill, html, update } from "./dom.js";
import { RATIOS, amount, ask, choice, interval, link, note, paged, share, table } from "./parts.js";

const SINCE = { hour: "72h", day: "90d", week: "371d", month: "3650d" };
const REFRESH_MS = 15000;
let shown = { key: null, at: 0, periods: [] };

export async function showHistory({ model, class: class_ }) {
  const by = choice().get("by") ?? "day";
  const key = JSON.stringify([model, class_, by]);
  update("periods", Object.keys(SINCE).map((name) => link({ by: name }, name, name === by)));
  if (key !== shown.key || Date.now() - shown.at > REFRESH_MS) {
    const own = (shown = { key, at: Date.now(), periods: key === shown.key ? shown.periods : null });
    draw(by, class_);
    own.periods = await ask("page/periods", { model, class: class_, by, since: SINCE[by] }).catch(() => own.periods);
    if (own !== shown) return;
  }
  draw(by, class_);
}

function draw(by, class_) {
  const { periods } = shown;
  if (!periods?.length) return fill("history", note(periods?.error ?? (periods ? "There is no history yet." : "Loading.")));
  const name = (each) => each.period.slice(0, { hour: 16, month: 7 }[by] ?? 10).replace("T", " ");
  const ratio = class_ ? "recall" : "accuracy";
  const row = (each) => [
    name(each), each.complete ? "" : html("span", { class: "badge warn" }, "incomplete"), amount(each.predictions), amount(each.samples),
    ...Object.keys(RATIOS).map((r) => share(each[r])), interval(each, ratio),
  ];
  const headings = [by, "", "predictions", "pairs", "accuracy", "precision", "recall", "F1", `${ratio}'s 95% interval`];
  fill("history",
    periods.length > 1 && html("div", { class: "grid three" }, ["recall", "precision", "accuracy"].map((r) => periodChart(periods, r, RATIOS[r], name))),
    html("div", { class: "scroll", "data-key": "rows" },
      paged("history", periods.toReversed(), (some) => table(headings, some.map(row), 2, (cells) => cells.slice(0, 1)), 7)),
    note(`By the time of the prediction, at UTC${periods.at(-1).period.slice(19)}. Answers can still change an incomplete ${by}.`));
}

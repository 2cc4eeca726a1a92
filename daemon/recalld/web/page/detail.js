import { heatMap, trendLine } from "./charts.js";
import { showComparison } from "./compare.js";
import { showCurves } from "./curves.js";
import { $, amount, badge, clock, figures, fill, html, note, offer, share, table } from "./dom.js";

const RATIOS = { accuracy: "Accuracy", precision: "Precision", recall: "Recall", f1: "F1" };
const MOST_ROWS = 10;

export function showDetail(data, chosenClass) {
  const { detail } = data;
  const { scores, classes } = detail;
  $("name").textContent = detail.model;
  const names = [...new Set([...classes.map((each) => each.class), ...(chosenClass ? [chosenClass] : [])])];
  const usual = data.models.find((each) => each.model === detail.model).class ?? "macro average";
  offer($("class"), [["", `default (${usual})`], ...names.sort().map((name) => [name, name])]);
  $("class").value = chosenClass ?? "";
  $("warnings").replaceChildren(...detail.warnings.map((said) => html("p", { class: "banner warn" }, said)));
  $("ratios").replaceChildren(...Object.keys(RATIOS).map((ratio) => ratioCard(detail, ratio)));

  const goals = detail.objectives.toSorted((a, b) => !!b.since - !!a.since || b.evidence - a.evidence);
  fill("objectives", some(goals, ["objective", "verdict", "target", "evidence"], objectiveRow, 2));
  const estimated = Object.keys(RATIOS).filter((ratio) => `estimated_${ratio}` in scores);
  fill("estimates", estimated.length && figures(estimated.map((r) => [RATIOS[r], `≈ ${share(scores[`estimated_${r}`])}`])));
  fill("matrix", detail.matrix && heatMap(detail.matrix, new Map(classes.map((c) => [c.class, c.support]))));
  fill("confusions", some(detail.confusions, ["answer", "prediction", "pairs"],
    (cell) => [cell.answer, cell.prediction, amount(cell.weight)], 2));
  const worst = classes.toSorted((a, b) => (a.recall_upper ?? 2) - (b.recall_upper ?? 2));
  fill("classes", some(worst, ["class", "support", "precision", "recall", "F1"],
    (c) => [c.class, amount(c.support), share(c.precision), share(c.recall), share(c.f1)], 1));
  const ranked = detail.class ? "recall" : "accuracy";
  fill("segments", some(detail.segments, ["segment", "value", "pairs", ranked, "95% interval"],
    (s) => [s.segment, s.value, amount(s.samples), share(s[ranked]), interval(s, ranked)], 2));
  fill("join", detail.join && figures(Object.entries(detail.join).map(([name, n]) => [name.replace("_", " "), amount(n)])));
  showComparison(data);
  showCurves(detail);
}

function some(items, headings, row, words) {
  const cut = items.length > MOST_ROWS && note(`The first ${MOST_ROWS} of ${amount(items.length)}.`);
  return items.length ? [table(headings, items.slice(0, MOST_ROWS).map(row), words), cut] : [];
}

function interval(ratios, ratio) {
  return `${ratio}_lower` in ratios ? `${share(ratios[`${ratio}_lower`])} to ${share(ratios[`${ratio}_upper`])}` : "";
}

function ratioCard(detail, ratio) {
  const whole = ratio === "accuracy";
  const goals = detail.objectives.filter((g) => g.metric === ratio && !g.segment && (whole || g.class === detail.class));
  const about = whole ? "" : detail.class ? ` of ${detail.class}` : ", macro average";
  const range = interval(detail.ratios, ratio);
  return html("section", { class: "card" },
    html("h3", {}, RATIOS[ratio] + about),
    html("p", { class: goals.some((goal) => goal.since) ? "big bad" : "big" }, share(detail.ratios[ratio])),
    note(range && `95%: ${range}`),
    detail.trend && trendLine(detail.trend, ratio, goals[0]?.target));
}

function objectiveRow(goal) {
  const about = goal.metric + (goal.class && ` of ${goal.class}`) + (goal.segment && `, ${goal.segment} ${goal.value}`);
  const verdict = badge(goal.state);
  if (goal.since) verdict.title = `since ${clock(goal.since)}`;
  const evidence = html("meter", { value: goal.evidence, low: 0.5, high: 0.99, optimum: 0, "aria-label": "evidence" });
  return [about + (goal.kind === "max_drop" ? " (against its past)" : ""), verdict, share(goal.target), evidence];
}

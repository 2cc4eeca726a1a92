import { showBreaches } from "./breaches.js";
import { heatMap, trendLine } from "./charts.js";
import { showCurves } from "./curves.js";
import { fill, html, offer, update } from "./dom.js";
import {
  RATIOS, amount, badge, banner, choice, clock, figures, interval, link, mistakes, note, paged, percent, share, subject, table,
} from "./parts.js";
import { showReviewers } from "./reviewers.js";

export function showDetail({ detail, models, now }) {
  const { scores, classes } = detail;
  const chosen = choice().get("class") ?? "";
  const names = [...new Set([...classes.map((each) => each.class), chosen])].filter(Boolean).sort();
  const usual = models.find((each) => each.model === detail.model)?.class ?? "macro average";
  const named = (name) => link({ class: name }, name, name === chosen);
  update("name", detail.model);
  offer("class", [["", `default (${usual})`], ...names.map((name) => [name, name])], chosen);
  update("warnings", detail.warnings.map((said) => banner("warn", said)));
  update("ratios", Object.keys(RATIOS).map((ratio) => ratioCard(detail, ratio)));
  showBreaches(detail, now);

  const goals = detail.objectives.toSorted((a, b) => !!b.since - !!a.since || b.evidence - a.evidence);
  fill("objectives", listed("objectives", goals, ["objective", "verdict", "target", "evidence"], objectiveRow, 2));
  const estimated = Object.keys(RATIOS).filter((ratio) => `estimated_${ratio}` in scores);
  fill("estimates", figures(estimated.map((r) => [RATIOS[r], `≈ ${share(scores[`estimated_${r}`])}`])));
  const drifts = ["prediction_drift", "score_drift"].filter((name) => name in scores);
  fill("drift", figures(drifts.map((name) => [name.replace("_", " "), share(scores[name])])),
    listed("drift", detail.predicted, ["class", "of the predictions", "before"],
      (each) => [named(each.class), percent(each.share), percent(each.usual)], 1));
  const { model, ...picks } = detail.reviews ?? {};
  fill("reviews", model && [figures(Object.entries(picks).map(([name, n]) => [name.replace("_", " "), amount(n)])),
    html("a", { href: `review#${new URLSearchParams({ model })}` }, "Review the open picks")]);
  fill("basis", listed("basis", detail.basis, ["prediction", "pairs observed", "they stand for", "withheld"],
    (each) => [each.prediction || "(any)", amount(each.pairs), amount(each.stands_for), amount(each.withheld)], 1));
  fill("matrix", detail.matrix && heatMap(detail.matrix, new Map(classes.map((c) => [c.class, c.support]))));
  fill("confusions", listed("confusions", detail.confusions, ["answer", "prediction", "pairs"],
    (cell) => [named(cell.answer), named(cell.prediction), amount(cell.weight)], 2));
  const worst = classes.toSorted((a, b) => (a.recall ?? 2) - (b.recall ?? 2) || b.support - a.support);
  fill("classes", listed("classes", worst, ["class", "support", "precision", "recall", "F1"],
    (c) => [named(c.class), amount(c.support), share(c.precision), share(c.recall), share(c.f1)], 1));
  const ranked = detail.class ? "recall" : "accuracy";
  fill("segments", listed("segments", detail.segments, ["segment", "value", "pairs", ranked, "95% interval"],
    (s) => [s.segment, s.value, amount(s.samples), share(s[ranked]), interval(s, ranked)], 2));
  fill("join", detail.join && figures(Object.entries(detail.join).map(([name, n]) => [name.replace("_", " "), amount(n)])));
  const inBreach = detail.breaches.some((each) => !each.end && each.examples.length);
  fill("examples", !inBreach && paged("examples", detail.examples, mistakes));
  showReviewers(detail);
  showCurves(detail);
}

const listed = (name, items, headings, row, words) => paged(name, items, (some) => table(headings, some.map(row), words));

function ratioCard(detail, ratio) {
  const whole = ratio === "accuracy";
  const metric = ratio === "f1" && !detail.class ? "macro_f1" : ratio;
  const isAbout = (each) => each.metric === metric && !each.segment && (!each.class || each.class === detail.class);
  const breach = detail.breaches.find((each) => !each.end && isAbout(each));
  const about = whole ? "" : detail.class ? ` of ${detail.class}` : ", macro average";
  const range = interval(detail.ratios, ratio);
  return html("section", { class: "card" },
    html("h3", {}, RATIOS[ratio] + about),
    html("p", { class: breach ? "big bad" : "big" }, share(detail.ratios[ratio])),
    note(range && `95%: ${range}`),
    detail.trend && trendLine(detail.trend, ratio, detail.objectives.find(isAbout)?.target, breach && new Date(breach.onset)));
}

function objectiveRow(goal) {
  const verdict = badge(goal.state);
  if (goal.since) verdict.title = `since ${clock(goal.since)}`;
  const evidence = html("meter", { value: goal.evidence, low: 0.5, high: 0.99, optimum: 0, "aria-label": "evidence" });
  const { threshold, recall, precision } = goal.met_by ?? {};
  const about = html("div", {}, subject(goal) + (goal.kind === "max_drop" ? " (against its past)" : ""),
    goal.met_by && note(`Met by a threshold of ${threshold}: recall ${share(recall)}, precision ${share(precision)}.`));
  return [about, verdict, share(goal.target), evidence];
}

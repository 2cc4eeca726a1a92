import { choice, link, toClass } from "./address.js";
import { showBreaches } from "./breaches.js";
import { trendLine } from "./charts.js";
import { showCurves } from "./curves.js";
import { fill, html, offer, update } from "./dom.js";
import { inputWarning, showFeatures } from "./features.js";
import { gapWarning, showGaps } from "./gaps.js";
import { heatMap } from "./matrix.js";
import {
  RATIOS, amount, badge, banner, clock, counted, figures, interval, listed, mistakes, note, paged, percent, share, subject, titled,
} from "./parts.js";
import { showReviewers } from "./reviewers.js";

const JOIN = {
  predicted: "predictions", answered: "answered", defaulted: "given the default answer", corrected: "corrected",
  withheld: "withheld", unusable: "with an unusable answer", pending: "waiting", expired: "never answered", repeated: "sent again",
  answers_pending: "answers that wait for a prediction", answers_expired: "answers that found none", answers_repeated: "answers sent again",
};
const named = (name) => link(toClass(name), name, name === choice().get("class"));

export function showDetail({ detail, models, now, watched, false_pages: falsePages }) {
  const chosen = choice().get("class") ?? "";
  const names = [...new Set([...detail.classes.map((each) => each.class), chosen])].filter(Boolean).sort();
  const usual = models.find((each) => each.model === detail.model)?.class ?? "macro average";
  const hasEvents = models.find((each) => each.model === detail.model)?.has_events ?? true;
  update("name", detail.model);
  offer("class", [["", `default (${usual})`], ...names.map((name) => [name, name])], chosen);
  showBreaches(detail, now);
  update("warnings", !hasEvents && banner("warn", "Nothing is stored of this model. It is listed because the config names it."),
    gapWarning(detail), inputWarning(detail),
    detail.drift_summary && banner("warn", `Drift: ${detail.drift_summary}`), detail.warnings.map((said) => banner("warn", said)));
  update("ratios", Object.keys(RATIOS).map((ratio) => ratioCard(detail, ratio)), coverageCard(detail));
  const goals = detail.objectives.toSorted((a, b) => !!b.since - !!a.since || b.evidence - a.evidence);
  fill("objectives", listed("objectives", goals, ["objective", "verdict", "target", "evidence"], objectiveRow, 2, 5),
    goals.length > 0 && note("A breach opens when the evidence of a drop fills its bar, and stays there for three steps. ",
      `If every model is steady, expect up to about ${Number(falsePages.toPrecision(2))} false pages in 30 days from all ${counted(watched, "watched ratio")}.`));
  showFeatures(detail);
  showGaps(detail);
  showReviewers(detail);
  showMistakes(detail);
  showCurves(detail);
  showBeforeAnswers(detail);
  showAnswers(detail);
}

function showMistakes(detail) {
  const { classes, unit } = detail;
  fill("matrix", detail.matrix && heatMap(detail.matrix, new Map(classes.map((c) => [c.class, c.support])), unit));
  fill("confusions", classes.length > 2 && listed("confusions", detail.confusions, ["answer", "prediction", unit],
    (cell) => [named(cell.answer), named(cell.prediction), amount(cell.weight)], 2));
  const worst = classes.toSorted((a, b) => (a.recall_upper ?? 2) - (b.recall_upper ?? 2) || (a.recall ?? 2) - (b.recall ?? 2));
  fill("classes", listed("classes", worst, ["class", unit === "pairs" ? "members" : "estimated members", "precision", "recall", "F1"],
    (c) => [named(c.class), amount(c.support), share(c.precision), share(c.recall), share(c.f1)], 1));
  const ranked = detail.class ? "recall" : "accuracy";
  fill("segments", listed("segments", detail.segments, ["segment", "value", "pairs", titled(ranked, detail.class), "95% interval"],
    (s) => [s.segment, s.value, amount(s.samples), share(s[ranked]), interval(s, ranked)], 2));
  const inBreach = detail.breaches.some((each) => !each.end && each.examples.length);
  fill("examples", !inBreach && paged("examples", detail.examples, mistakes));
}

function showBeforeAnswers({ scores, predicted, positive, window }) {
  const estimated = Object.keys(RATIOS).filter((ratio) => `estimated_${ratio}` in scores);
  fill("estimates", figures(estimated.map((r) => [titled(r, positive), `≈ ${share(scores[`estimated_${r}`])}`])));
  const drifts = ["prediction_drift", "score_drift"].filter((name) => name in scores);
  const hasPast = predicted.some((each) => each.usual != null);
  const why = /^(all$|last)/.test(window) ? "Drift is measured in windows of time. Choose one above." : "The model has too little past before this window to be held against.";
  fill("drift", figures(drifts.map((name) => [name.replace("_", " "), share(scores[name])])),
    listed("drift", predicted, ["class", "of the predictions", ...(hasPast ? ["before"] : [])],
      (each) => [named(each.class), percent(each.share), ...(hasPast ? [percent(each.usual)] : [])], 1),
    predicted.length > 0 && !drifts.length && note(why));
}

function showAnswers({ reviews, basis, join }) {
  fill("reviews", reviews && [
    figures([["open picks", amount(reviews.open)], ["picked so far", amount(reviews.picked)], ["answers to no pick", amount(reviews.unpicked_answers)]]),
    html("a", { href: `review#${new URLSearchParams({ model: reviews.model })}` }, "Review the open picks"),
  ]);
  fill("basis", listed("basis", basis, ["prediction", "pairs observed", "they stand for", "withheld"],
    (each) => [each.prediction || "(any)", amount(each.pairs), amount(each.stands_for), amount(each.withheld)], 1));
  fill("join", join && figures(Object.entries(join).filter(([, n]) => n).map(([name, n]) => [JOIN[name], amount(n)])));
}

function ratioCard(detail, ratio) {
  const metric = ratio === "f1" && !detail.class ? "macro_f1" : ratio;
  const isAbout = (each) => each.metric === metric && !each.segment && (!each.class || each.class === detail.class);
  const isBreached = detail.objectives.some((each) => each.since && isAbout(each));
  const breach = detail.breaches.find((each) => !each.end && isAbout(each));
  const range = interval(detail.ratios, ratio);
  return html("section", { class: "card" },
    html("h3", {}, titled(ratio, detail.class)),
    html("p", { class: isBreached ? "big bad" : "big" }, share(detail.ratios[ratio])),
    note(range ? `95%: ${range}` : detail.absent[ratio]),
    observedNote(detail.observed?.[ratio], range),
    detail.trend && trendLine(detail.trend, ratio, detail.objectives.find(isAbout)?.target, breach && new Date(breach.onset)));
}

function coverageCard({ scores, objectives }) {
  const isBreached = objectives.some((each) => each.since && each.metric === "coverage" && !each.segment);
  return "coverage" in scores && html("section", { class: "card" },
    html("h3", {}, "Coverage"),
    html("p", { class: isBreached ? "big bad" : "big" }, share(scores.coverage)),
    note("The share of predictions that are decisions. The other ratios are about those alone."));
}

function observedNote(seen, isKnown) {
  if (!seen) return null;
  const bounds = "least" in seen ? ` Whatever the missing answers are, it is from ${share(seen.least)} to ${share(seen.most)}.` : "";
  return note(`Observed on the answered alone: ${share(seen.value)}. ${isKnown ? "The figure above corrects that." : "That is not the ratio."}${bounds}`);
}

function objectiveRow(goal) {
  const verdict = badge(goal.state);
  if (goal.since) verdict.title = `since ${clock(goal.since)}`;
  const evidence = html("meter", { value: goal.evidence, low: 0.5, high: 0.99, optimum: 0, "aria-label": "evidence" });
  const { threshold, recall, precision } = goal.met_by ?? {};
  const about = html("div", {}, subject(goal) + (goal.kind === "max_drop" ? " (against its past)" : ""),
    goal.unknown && note(goal.unknown.summary, goal.unknown.explanations.map((each) => [` ${each.when}: `, html("code", {}, each.config)]).flat()),
    goal.met_by && note(`Met by a threshold of ${threshold}: recall ${share(recall)}, precision ${share(precision)}.`));
  return [about, verdict, goal.target == null ? "learning" : share(goal.target), evidence];
}

import { unitPlot } from "./charts.js";
import { $, figures, fill, share } from "./dom.js";

const FIGURES = {
  roc_auc: "ROC AUC", average_precision: "average precision", log_loss: "log loss",
  brier: "Brier score", calibration_error: "calibration error",
};
let shown = null;
let chosen = null;

export function showCurves(detail) {
  if (shown?.model !== detail.model) chosen = null;
  shown = detail;
  const known = Object.keys(FIGURES).filter((name) => name in detail.scores);
  fill("score-figures", known.length && figures(known.map((name) => [FIGURES[name], share(detail.scores[name])])));
  $("threshold").parentElement.hidden = !detail.curves;
  if (!detail.curves) return $("curves").replaceChildren();

  const { thresholds, tp, fp, calibration, positive } = detail.curves;
  const last = thresholds.length - 1;
  const at = Math.max(0, thresholds.findLastIndex((t) => t >= (chosen ?? detail.curves.threshold)));
  const roc = tp.map((found, i) => [fp[i] / fp[last], found / tp[last]]);
  const trade = tp.map((found, i) => [found / tp[last], found / (found + fp[i])]);
  $("threshold").max = last;
  $("threshold").value = last - at;
  $("at-threshold").textContent =
    `${thresholds[at]} gives ${positive} recall ${share(trade[at][0])} and precision ${share(trade[at][1])}`;
  $("curves").replaceChildren(
    unitPlot("ROC: recall", "false positive rate", [[0, 0], ...roc], { marked: roc[at], diagonal: true }),
    unitPlot("Precision against recall", "recall", trade, { marked: trade[at] }),
    unitPlot("Calibration: share that is positive", "mean score", calibration, { diagonal: true, dots: true }),
  );
}

$("threshold").addEventListener("input", ({ target }) => {
  chosen = shown.curves.thresholds.at(-1 - target.valueAsNumber);
  showCurves(shown);
});

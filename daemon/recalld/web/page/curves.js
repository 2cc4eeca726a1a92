import { unitPlot } from "./charts.js";
import { $, fill, update } from "./dom.js";
import { figures, share } from "./parts.js";

const FIGURES = {
  roc_auc: "ROC AUC", macro_roc_auc: "macro ROC AUC", average_precision: "average precision",
  log_loss: "log loss", brier: "Brier score", calibration_error: "calibration error",
};
let shown = null;
let chosen = null;

export function showCurves(detail) {
  if (shown?.model !== detail.model) chosen = null;
  shown = detail;
  const named = (name) => FIGURES[name] ?? (name.startsWith("top_") && name.replace(/_(\d+)_/, "-$1 "));
  fill("score-figures", figures(Object.entries(detail.scores).filter(([name]) => named(name)).map(([name, value]) => [named(name), share(value)])));
  $("threshold").parentElement.hidden = !detail.curves;
  const title = `Calibration: share that is ${detail.curves ? "positive" : "right"}`;
  update("curves",
    detail.curves && atThreshold(detail.curves),
    detail.calibration.length > 0 && unitPlot(title, "mean probability", detail.calibration, { diagonal: true, dots: true }));
}

function atThreshold({ thresholds, threshold, tp, fp, positive }) {
  const last = thresholds.length - 1;
  const gaps = thresholds.map((each) => Math.abs(each - (chosen ?? threshold)));
  const at = gaps.lastIndexOf(Math.min(...gaps));
  const roc = tp.map((found, i) => [fp[i] / fp[last], found / tp[last]]);
  const trade = tp.map((found, i) => [found / tp[last], found / (found + fp[i])]);
  Object.assign($("threshold"), { max: last, value: last - at });
  update("at-threshold", `${thresholds[at]} gives ${positive} recall ${share(trade[at][0])} and precision ${share(trade[at][1])}`);
  return [
    unitPlot("ROC: recall", "false positive rate", [[0, 0], ...roc], { marked: roc[at], diagonal: true }),
    unitPlot("Precision against recall", "recall", trade, { marked: trade[at] }),
  ];
}

$("threshold").addEventListener("input", ({ target }) => {
  chosen = shown.curves.thresholds.at(-1 - target.valueAsNumber);
  showCurves(shown);
});

import { address, choice } from "./address.js";
import { unitPlot } from "./charts.js";
import { $, fill, update } from "./dom.js";
import { figures, note, share } from "./parts.js";

const FIGURES = {
  roc_auc: "ROC AUC", macro_roc_auc: "macro ROC AUC", average_precision: "average precision",
  log_loss: "log loss", brier: "Brier score", calibration_error: "calibration error", coverage: "coverage",
};
let shown = null;

export function showCurves(detail) {
  shown = detail;
  const named = (name) => FIGURES[name] ?? (name.startsWith("top_") && name.replace(/_(\d+)_/, "-$1 "));
  fill("score-figures",
    figures(Object.entries(detail.scores).filter(([name]) => named(name)).map(([name, value]) => [named(name), share(value)])),
    detail.absent.scores && note(detail.absent.scores));
  $("threshold").parentElement.hidden = !detail.curves;
  const axes = ["mean probability", `share that is ${detail.curves ? "positive" : "right"}`];
  update("curves",
    detail.curves && atThreshold(detail.curves),
    detail.accuracy_by_coverage &&
      unitPlot("If it abstained more", ["coverage", "accuracy"], detail.accuracy_by_coverage, { marked: detail.accuracy_by_coverage.at(-1) }),
    detail.calibration.length > 0 && unitPlot("Calibration", axes, detail.calibration, { diagonal: true, dots: true }));
}

function atThreshold({ thresholds, threshold, tp, fp, positive }) {
  const last = thresholds.length - 1;
  const distances = thresholds.map((each) => Math.abs(each - Number(choice().get("threshold") || threshold)));
  const at = Math.max(0, distances.lastIndexOf(Math.min(...distances)));
  const roc = tp.map((found, i) => [fp[i] / fp[last], found / tp[last]]);
  const trade = tp.map((found, i) => [found / tp[last], found / (found + fp[i])]);
  const whose = thresholds[at] === threshold ? ", the model's own," : "";
  Object.assign($("threshold"), { max: last, value: last - at });
  update("at-threshold", `${thresholds[at]}${whose} gives the class ${positive} a recall of ${share(trade[at][0])} and a precision of ${share(trade[at][1])}.`);
  return [
    unitPlot("ROC", ["false positive rate", "recall"], [[0, 0], ...roc], { marked: roc[at], diagonal: true }),
    unitPlot("The trade", ["recall", "precision"], trade, { marked: trade[at] }),
  ];
}

$("threshold").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", address({ threshold: `${shown.curves.thresholds.at(-1 - target.valueAsNumber)}` }));
  dispatchEvent(new Event("redraw"));
});

import { $, amount, fill, offer, share, table } from "./dom.js";

let sides = new Map();

/** Any two models, or any two segment values of the model that is shown. */
export function showComparison({ models, detail }) {
  const values = detail.segments.toSorted((a, b) => `${a.segment} ${a.value}`.localeCompare(`${b.segment} ${b.value}`));
  const versions = values.filter((each) => /version/i.test(each.segment));
  const own = models.filter((each) => each.model === detail.model);
  const others = models.filter((each) => each.model !== detail.model);
  sides = new Map([
    ...[...versions, ...values].map((each) => [`${each.segment} ${each.value}`, { ...each, class: detail.class }]),
    ...[...own, ...others].map((each) => [`model ${each.model}`, each]),
  ]);
  const names = [...sides.keys()];
  [$("left"), $("right")].forEach((select, at) => {
    offer(select, names.map((name) => [name, name]));
    if (!select.value || select.dataset.model !== detail.model) select.value = names[at];
    select.dataset.model = detail.model;
  });
  draw();
}

function draw() {
  const [left, right] = [sides.get($("left").value), sides.get($("right").value)];
  if (!left || !right) return fill("comparison");
  const row = (ratio) => {
    const apart = left[`${ratio}_upper`] < right[`${ratio}_lower`] || right[`${ratio}_upper`] < left[`${ratio}_lower`];
    const gap = right[ratio] - left[ratio];
    const told = `${gap > 0 ? "+" : ""}${share(gap)}${apart ? ", beyond noise" : ""}`;
    const comparable = left[ratio] != null && right[ratio] != null && (ratio === "accuracy" || left.class === right.class);
    return [ratio, share(left[ratio]), share(right[ratio]), comparable ? told : "–"];
  };
  fill("comparison", table(["", $("left").value, $("right").value, "difference"], [
    ["pairs", amount(left.samples), amount(right.samples), ""],
    ["class", left.class ?? "macro", right.class ?? "macro", ""],
    ...["accuracy", "precision", "recall", "f1"].map(row),
  ]));
}

for (const id of ["left", "right"]) $(id).addEventListener("change", draw);

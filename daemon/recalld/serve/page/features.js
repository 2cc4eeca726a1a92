// The Features tab. Its figures take a search, so they are asked for only while it is open.
import { choice, link } from "./address.js";
import { polled } from "./api.js";
import { fill, html } from "./dom.js";
import { badge, banner, listed, note, paged, percent, share, subject, table } from "./parts.js";

const tab = polled("page/features");

export function inputWarning({ changed_inputs: changed = [] }) {
  const lead = changed.find((each) => each.warns);
  return lead && banner("warn", `An input has changed. ${lead.summary} `, link({ part: "features" }, "See the features"));
}

export function showFeatures({ model, window, class: class_, changed_inputs: changed }) {
  if (!changed) return ["changed", "slices", "features"].forEach((id) => fill(id));
  const found = choice().get("part") === "features" ? tab({ model, window, class: class_ }) : null;
  fill("changed", paged("changed", changed, (some) => some.map((each) =>
    html("p", { class: "lead", "data-key": each.feature }, each.warns && [badge("warns"), " "], each.summary)), 5),
  !changed.length && note("No input has lately left its usual range."));
  if (!found?.features) {
    fill("slices", note(found?.error ?? "Loading."));
    return fill("features");
  }
  fill("slices", slices("slices", found.slices), !found.slices.length &&
    note(found.unknown ?? `In ${window}, no slice is weaker than chance explains. A longer window has more pairs to search.`));
  const place = (each) => changed.findIndex(({ feature }) => feature === each.feature) >>> 0;
  const ranked = found.features.toSorted((a, b) => place(a) - place(b) || (b.drift ?? 0) - (a.drift ?? 0));
  fill("features", paged("features", ranked, (some) => html("div", { class: "grid two" }, some.map((each) => feature(each, found))), 4));
}

export const slices = (name, found) => listed(name, found, ["slice", "its own", "95% interval", "elsewhere", "share of the cases"],
  (each) => [each.conditions.map(condition).join(", "), share(each.value), `${share(each.lower)} to ${share(each.upper)}`, share(each.rest), percent(each.share)], 1);

function condition({ feature, values, from, to }) {
  if (values) return `${feature} ${values.map((each) => each ?? "missing").join(" or ")}`;
  return `${feature} ${from == null ? (to == null ? "present" : `up to ${to}`) : to == null ? `${from} and over` : `${from} to ${to}`}`;
}

function feature({ feature: name, drift, missing, bins }, ratio) {
  const most = Math.max(...bins.flatMap((each) => [each.before ?? 0, each.now ?? 0]));
  const bar = (kind, value) => html("i", { class: `bar ${kind}`, style: `width: ${(100 * (value ?? 0)) / most}%` });
  const hasPast = bins.some((each) => each.before != null);
  const row = (each) => [
    each.name,
    html("div", { class: "bars", "aria-hidden": true }, hasPast && bar("before", each.before), bar("now", each.now)),
    (hasPast ? `${percent(each.before)} → ` : "") + percent(each.now),
    html("div", {}, share(each.value), each.value != null && note(`${share(each.lower)} to ${share(each.upper)}`)),
  ];
  return html("div", { class: "scroll", "data-key": name },
    html("h4", {}, name),
    note(drift != null && `Drift ${share(drift)}. `, missing != null && `Missing in ${percent(missing)}.`),
    paged(`feature ${name}`, bins, (some) => table(["value", "", hasPast ? "before → now" : "share", subject(ratio)], some.map(row), 1), 12));
}

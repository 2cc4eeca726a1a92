import { link } from "./address.js";
import { fill, html } from "./dom.js";
import { badge, banner, listed, note, share, signed, subject } from "./parts.js";

export function gapWarning({ gaps }) {
  const wide = gaps?.too_wide[0];
  return wide && banner("bad", `A gap is too wide: ${subject(wide)} is ${share(wide.ratio)}, against ${share(wide.others)} for the others, since the start. `,
    link({ part: "gaps", window: "all" }, "See the gaps"));
}

export function showGaps({ gaps }) {
  const row = (each) => [
    html("div", {}, `${each.segment} ${each.value} `, each.exceeded && badge("too wide"), note(subject({ ...each, segment: "" }))),
    share(each.ratio), share(each.others), signed(each.gap), `${signed(each.lower)} to ${signed(each.upper)}`,
  ];
  const most = gaps?.at_most == null ? "" : ` It is too wide when it is surely over ${gaps.at_most}.`;
  fill("gaps", gaps && [
    listed("gaps", gaps.rows, ["group", "its own", "the others'", "gap", "95% bounds"], row, 1),
    note(gaps.rows.length
      ? `A gap is a group's ratio minus that of all the others together.${most}`
      : "No gap is known in this window. That takes two groups whose ratios are known.",
    gaps.too_wide.length > 0 && [" ", link({ window: "all" }, "Since the start, one is too wide.")]),
  ]);
}

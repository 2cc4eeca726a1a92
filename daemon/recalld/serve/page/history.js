import { choice, link } from "./address.js";
import { polled } from "./api.js";
import { periodChart } from "./charts.js";
import { fill, html, update } from "./dom.js";
import { RATIOS, amount, banner, clock, interval, note, paged, share, table, titled, zone } from "./parts.js";

const SINCE = { hour: "72h", day: "90d", week: "371d", month: "3650d" };
const history = polled("page/periods");

export function showHistory({ model, class: class_, repairs }, now) {
  const by = choice().get("by") ?? "day";
  update("periods", Object.keys(SINCE).map((name) => link({ by: name }, name, name === by)));
  const { periods, error, left_out: leftOut } = history({ model, class: class_, by, since: SINCE[by] }) ?? {};
  if (!periods?.length) return fill("history", note(error ?? leftOut ?? (periods ? `There is no history in the last ${SINCE[by]}.` : "Loading.")));
  const name = (period) => period.slice(0, { hour: 16, month: 7 }[by] ?? 10).replace("T", " ");
  const ratio = class_ ? "recall" : "accuracy";
  const headings = [by, "", "predictions", "pairs", ...Object.keys(RATIOS).map((r) => titled(r, class_)), `${ratio}'s 95% interval`];
  const row = (each) => [
    name(each.period), marks(each), amount(each.predictions), amount(each.samples),
    ...Object.keys(RATIOS).map((r) => share(each[r])), interval(each, ratio),
  ];
  const silent = ({ silence }) => [
    [...new Set(silence.map(name))].join(" to "), html("span", { class: "faint" }, "no events"), ...headings.slice(2).map(() => null),
  ];
  const rows = periods.flatMap((each) => (each.silence ? [row(each), silent(each)] : [row(each)])).reverse();
  const { silence } = periods.at(-1);
  fill("history",
    silence && banner("warn", `There has been no event from ${name(silence[0])} on.`),
    periods.some((each) => each.late) && banner("warn", "Records came for periods that were complete, and may count twice. ",
      html("code", {}, "recalld state replace"), " sets them right."),
    (periods.length > 1 || silence) && html("div", { class: "grid three" },
      ["recall", "precision", "accuracy"].map((r) => periodChart(periods, r, titled(r, class_), name, new Date(now)))),
    html("div", { class: "scroll", "data-key": "rows" }, paged("history", rows, (some) => table(headings, some, 2, (cells) => cells.slice(0, 1)), 7)),
    note(`A pair counts in the ${by} of its prediction, in ${zone.name}. Answers can still change an incomplete ${by}. `,
      "Tap a chart, or use the arrow keys, to read a point."),
    leftOut && note(leftOut),
    repairs.length > 0 && note(`Replaced or dropped: ${repairs.slice(-5).map((each) => each.map((time) => clock(time, "short")).join(" to ")).join("; ")}.`));
}

function marks({ complete, late, repaired }) {
  const words = [late ? `${amount(late)} came late` : !complete && "incomplete", repaired && "repaired"].filter(Boolean);
  return words.length ? html("span", { class: "badge warn" }, words.join(", ")) : "";
}

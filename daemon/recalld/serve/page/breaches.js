import { choice } from "./address.js";
import { fill, html } from "./dom.js";
import { slices } from "./features.js";
import { badge, clock, mistakes, note, paged, percent, share, span, subject, table } from "./parts.js";

/** Open breaches stand at the top, and so does an ended one that the address names. */
export function showBreaches({ breaches, class: class_ }, now) {
  const newest = breaches.toReversed();
  const linked = newest.find(isLinked);
  const rank = (each) => (each === linked ? 0 : each.class === class_ && !each.segment ? 1 : each.class === class_ ? 2 : 3);
  const top = newest.filter((each) => !each.end || each === linked).sort((a, b) => rank(a) - rank(b));
  const ended = newest.filter((each) => !top.includes(each));
  const others = top.slice(1).map(subject);
  fill("breaches",
    paged("breaches", top, (some) => some.map((each) => breach(each, now)), 1),
    others.length > 0 && note(`Open, in this order: ${top.filter((each) => !each.end).map(subject).join("; ")}.`));
  fill("ended", paged("ended", ended, (some) => some.map((each) => breach(each, now)), 1));
}

function isLinked(each) {
  const asked = Object.fromEntries(choice());
  const same = (key) => (each[key] ?? "") === (asked[key] ?? "");
  const isOfKind = !asked.kind || each.kind === asked.kind;
  return each.metric === asked.breach && isOfKind && same("segment") && same("value") && (!each.class || same("class"));
}

function breach(told, now) {
  const began = `It began about ${clock(told.onset)}, ${span(new Date(now) - new Date(told.onset))} ago, and was found at ${clock(told.start)}.`;
  const target = told.target ? ` its target of ${share(told.target)}` : " its target";
  return html("article", { "data-key": subject(told) + told.kind + told.start },
    html("h3", {}, badge(told.end ? "ended" : "breached"), ` ${subject(told)} ${told.end ? "was" : "is"} under${target}`),
    html("p", { class: "lead" }, told.summary),
    html("p", { class: "lead" }, html("b", {}, `Diagnosis: ${told.diagnosis}. `), told.diagnosis_summary),
    !told.end && html("p", { class: "lead" }, html("b", {}, "Next step. "), told.next_step),
    note(began, told.end && ` It ended at ${clock(told.end)}.`),
    evidence(told));
}

function evidence({ where, mix, confusions, examples, start, evidence: signs, before, changed_inputs: changed = [], slices: weak = [] }) {
  const part = (title, content) => html("div", { class: "scroll", "data-key": title }, html("h4", {}, title), content);
  const moved = (each) => [`${each.segment} ${each.value}`, share(each.before), share(each.during)];
  return [
    html("div", { class: "grid two" },
      before != null && signs.length > 0 && part("The evidence", table(["", "before", "during"],
        signs.map((each) => [each.title, share(each.before), share(each.during)]))),
      where.length > 0 && part("Where", table(["cases", "before", "during", "explains"],
        where.slice(0, 5).map((each) => [...moved(each), percent(Math.min(1, each.explains))]))),
      mix.length > 0 && part("The traffic that grew", table(["cases", "before", "during", "of the traffic"],
        mix.slice(0, 5).map((each) => [...moved(each), `${percent(each.traffic_before)} to ${percent(each.traffic)}`]))),
      confusions.length > 0 && part("The confusions that grew", table(["answer", "prediction", "before", "during"],
        confusions.map((each) => [each.answer, each.prediction, percent(each.before), percent(each.during)]), 2))),
    changed.length > 0 && part("Inputs that had changed", changed.slice(0, 3).map((each) => html("p", { class: "lead" }, each.summary))),
    weak.length > 0 && part("Weak slices since the onset", slices(`slices ${start}`, weak.slice(0, 3))),
    examples.length > 0 && html("div", { class: "scroll", "data-key": "Examples" }, html("h4", {}, "Examples"), paged(`examples ${start}`, examples, mistakes, 3)),
  ];
}

import { choice, link } from "./address.js";
import { fill, html } from "./dom.js";
import { slices } from "./features.js";
import { badge, clock, mistakes, note, listed, paged, percent, share, span, subject, table } from "./parts.js";

const isSame = (one, other) => subject(one) === subject(other) && one.kind === other.kind && one.start === other.start;
const toBreach = (each) =>
  ({ breach: each.metric, class: each.class ?? "", kind: each.kind, segment: each.segment, value: each.value, start: each.start });

/** Open incidents stand at the top, and so does an ended one that the address names. */
export function showBreaches({ breaches, incidents }, now) {
  const linked = breaches.findLast(isLinked);
  const holdsLinked = (each) => Boolean(linked) && each.breaches.some((own) => isSame(own, linked));
  const pages = ({ breaches: [lead] }) => lead.metric === "recall" && !lead.segment;
  const newest = incidents.toReversed();
  const top = newest.filter((each) => !each.end || holdsLinked(each)).sort((a, b) => holdsLinked(b) - holdsLinked(a) || pages(b) - pages(a));
  fill("breaches",
    top.length > 0 && incident(top[0], breaches, holdsLinked(top[0]) && linked, now),
    top.length > 1 && html("div", { class: "scroll", "data-key": "others" }, html("h4", {}, "Also open"), incidentList("open", top.slice(1))));
  fill("ended", incidentList("ended", newest.filter((each) => each.end)));
}

const incidentList = (name, incidents) => listed(name, incidents, ["drop", "found", "ended", "breaches"], ({ end, breaches }) =>
  [link(toBreach(breaches[0]), subject(breaches[0])), clock(breaches[0].start), end ? clock(end) : "open", `${breaches.length}`], 3);

/** It is told through one of its breaches. While it is open, that is an open one, with a next step. */
function incident({ breaches: members }, explained, linked, now) {
  const open = members.filter((each) => !each.end);
  const asked = linked || members[0];
  const chosen = asked.end && open.length ? open[0] : asked;
  const told = explained.find((each) => isSame(each, chosen));
  const row = (each) => [link(toBreach(each), subject(each), isSame(each, chosen)), badge(each.end ? "ended" : "breached"), clock(each.start)];
  return [
    chosen !== asked && html("p", { class: "lead" }, `The ${subject(asked)} was back at ${clock(asked.end)}, but this drop is not over.`),
    told && breach(told, now),
    members.length > 1 && html("div", { class: "scroll", "data-key": "members" },
      html("h4", {}, `This drop has ${members.length} breaches, and ${open.length} of them ${open.length === 1 ? "is" : "are"} open`),
      listed("members", members, ["objective", "", "found"], row, 3, 5)),
  ];
}

function isLinked(each) {
  const asked = Object.fromEntries(choice());
  const same = (key) => (each[key] ?? "") === (asked[key] ?? "");
  const fits = (key) => !asked[key] || same(key);
  return each.metric === asked.breach && fits("kind") && fits("start") && same("segment") && same("value") && (!each.class || same("class"));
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

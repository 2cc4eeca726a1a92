import { fill, html } from "./dom.js";
import { badge, clock, mistakes, note, paged, percent, share, span, subject, table } from "./parts.js";

export function showBreaches({ breaches }, now) {
  const newest = breaches.toReversed();
  const ago = (time) => `${clock(time)}, ${span(new Date(now) - new Date(time))} ago`;
  const open = (each) => html("article", { "data-key": subject(each) + each.kind },
    html("h3", {}, badge("breached"), ` ${subject(each)} is under ${share(each.target)}`),
    html("p", { class: "lead" }, each.summary),
    note(`The drop began about ${ago(each.onset)}. It was found at ${clock(each.start)}.`),
    evidence(each));
  const ended = (each) => html("div", { "data-key": subject(each) + each.kind + each.start },
    html("p", {}, html("b", {}, `${clock(each.onset)} to ${clock(each.end)}. `), each.summary), evidence(each));
  fill("breaches", paged("breaches", newest.filter((each) => !each.end), (some) => some.map(open), 2));
  fill("ended", paged("ended", newest.filter((each) => each.end), (some) => some.map(ended), 1));
}

function evidence({ where, mix, confusions, examples, start }) {
  const part = (title, content) => html("div", { class: "scroll", "data-key": title }, html("h4", {}, title), content);
  const moved = (each) => [each.segment, each.value, share(each.before), share(each.during)];
  return [
    html("div", { class: "grid two" },
      where.length > 0 && part("Where", table(["segment", "value", "before", "during", "explains"],
        where.slice(0, 5).map((each) => [...moved(each), percent(Math.min(1, each.explains))]), 2)),
      mix.length > 0 && part("The traffic that grew", table(["segment", "value", "before", "during", "of the traffic"],
        mix.slice(0, 5).map((each) => [...moved(each), `${percent(each.traffic_before)} to ${percent(each.traffic)}`]), 2)),
      confusions.length > 0 && part("The confusions that grew", table(["answer", "prediction", "before", "during"],
        confusions.map((each) => [each.answer, each.prediction, percent(each.before), percent(each.during)]), 2))),
    examples.length > 0 && part("Examples", paged(`examples ${start}`, examples, mistakes)),
  ];
}

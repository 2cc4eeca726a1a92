// Who answered: the judge beside the people, and the people beside each other.
import { fill, html } from "./dom.js";
import { RATIOS, amount, figures, interval, listed, note, paged, percent, share, table } from "./parts.js";

export function showReviewers(detail) {
  fill("judged", detail.judged && judged(detail));
  fill("agreement", detail.agreement && agreement(detail.agreement));
}

const bounded = (ratios, ratio) => html("div", {}, share(ratios[ratio]), interval(ratios, ratio) ? note(interval(ratios, ratio)) : null);

function judged({ reviews, ratios, judged: { model, judge, judges }, class: class_ }) {
  const shown = class_ ? ["accuracy", "precision", "recall"] : ["accuracy"];
  const row = (name, each) => [name, ...shown.map((ratio) => bounded(each, ratio))];
  const uncorrected = html("span", {}, "The model against the judge alone ", html("span", { class: "badge warn" }, "uncorrected"));
  return [
    table(["", ...shown.map((ratio) => RATIOS[ratio].toLowerCase())], [
      row("The model, as people would say", ratios), row(uncorrected, model), row("The judge against the people", judge),
    ]),
    judges.length > 0 && table(["judge", "verdicts", "checked by people", "right"],
      judges.map((each) => [each.judge, amount(each.verdicts), amount(each.checked), bounded(each, "accuracy")])),
    !judges.length && note("No judge has given a verdict in this window."),
    judges.length > 0 && !judge.samples && note("No person has checked the judge yet, so the uncorrected figures may be far off. ",
      reviews ? "To begin, have people answer the open picks." : "To begin, have people answer 100 or so predictions at random under their own names, or set review in the config."),
  ];
}

function agreement({ all_agree: allAgree, disputed, disputed_ids: ids, reviewers }) {
  return [
    figures([["ids on which all agree", percent(allAgree)], ["ties, which are no pairs", amount(disputed)]]),
    listed("reviewers", reviewers, ["reviewer", "compared", "agrees with the others"],
      (each) => [each.reviewer, amount(each.compared), percent(each.agreement)]),
    paged("ties", ids, (some) => note(`Another answer would settle these: ${some.join(", ")}`), 50),
  ];
}

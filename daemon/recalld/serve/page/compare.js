import { address, choice } from "./address.js";
import { ask } from "./api.js";
import { $, fill, html, offer } from "./dom.js";
import { amount, badge, banner, clock, counted, note, share, signed, subject, table } from "./parts.js";

let asked = { question: null, at: null };

/** Two models, or two values of one of the shown model's segments. The daemon does the sums. */
export async function showComparison({ models, detail, windows }, heardAt) {
  const sides = new Map([
    ...Object.entries(detail.sides.values).flatMap(([segment, values]) => values.map((value) => [`${segment} ${value}`, { segment, value }])),
    ...models.map(({ model }) => [`model ${model}`, { model }]),
  ]);
  const usual = usualPair(detail);
  const names = ["left", "right"].map((id, at) => choice().get(id) ?? usual[at]);
  ["left", "right"].forEach((id, at) => {
    const options = [...new Set([...sides.keys(), names[at]])].filter(Boolean).map((name) => [name, name]);
    offer(id, [["", "choose…"], ...options], names[at]);
  });
  const [left, right] = names.map((name) => sides.get(name));
  // Another pair's class and ratios are its own, and only its reply tells them.
  const isOwn = !right?.model || right.model === detail.model;
  const terms = { metric: choice().get("metric"), margin: choice().get("margin"), window: choice().get("over"), class: isOwn && choice().get("class") };
  const question = JSON.stringify([names, detail.model, terms]);
  if (question === asked.question && heardAt === asked.at) return;
  // An answer to another question must never stand under these names.
  if (question !== asked.question) {
    fill("comparison", note("Loading."));
    showTerms(null, windows);
  }
  const own = (asked = { question, at: heardAt });
  const unknown = names.find((name) => name && !sides.has(name));
  if (unknown) return fill("comparison", note(`There is no “${unknown}” to compare.`));
  if (sides.size < 2) return fill("comparison");
  if (!left || !right || left.segment !== right.segment) return fill("comparison", note("Choose two models, or two values of one segment."));
  const pair = right.model
    ? { model: right.model, baseline: left.model }
    : { model: detail.model, value: right.value, baseline: `${left.segment}=${left.value}` };
  const found = await ask("v1/compare", { ...pair, ...terms }).catch(() => ({ error: "recalld did not answer, so the two are not compared." }));
  if (own.question !== asked.question) return;
  fill("comparison", found.error ? banner("warn", found.error) : comparison(found[0]));
  showTerms(found[0], windows);
}

/** The ratio that decides, the margin and the window, as the daemon has taken them. */
function showTerms(told, windows) {
  const metric = told?.metric ?? choice().get("metric") ?? "";
  const rows = told?.ratios.filter((each) => !each.class || each.class === told.class || told.ratios.every((other) => !other.class || other.class === each.class));
  offer("metric", rows?.map((each) => [each.metric, subject(each)]) ?? [["", "the usual"], ...(metric ? [[metric, subject({ metric })]] : [])], metric);
  const window = told?.window ?? choice().get("over") ?? "all";
  const hasAll = window === "all" || (choice().get("over") ?? "all") !== "all";
  offer("over", [...(hasAll ? ["all"] : []), ...windows.filter((each) => !/^(all$|last)/.test(each))].map((each) => [each, each]), window);
  if (document.activeElement !== $("margin")) $("margin").value = choice().get("margin") ?? "";
}

function usualPair({ model, sides: { baseline, values } }) {
  const segment = Object.keys(values).find((name) => (baseline ? baseline.startsWith(`${name}=`) : /version/i.test(name)));
  if (!segment) return [baseline ? `model ${baseline}` : "", `model ${model}`];
  const ordered = values[segment].toSorted((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const old = baseline?.slice(segment.length + 1) ?? ordered.at(-2);
  const other = ordered.findLast((value) => value !== old);
  return [old, other].map((value) => (value ? `${segment} ${value}` : ""));
}

function comparison(told) {
  const paired = told.kind === "paired";
  const row = (each) => [
    subject(each), badge(each.verdict), share(each.baseline_ratio), share(each.ratio), signed(each.difference),
    each.difference == null ? "" : `${signed(each.lower)} to ${signed(each.upper)}${each.lower > 0 || each.upper < 0 ? ", beyond noise" : ""}`,
    ...(paired ? ["wins" in each ? [each.wins, each.losses, each.ties].map(amount).join(" / ") : ""] : []),
  ];
  const headings = ["", "", told.baseline, told.value ?? told.model, "difference", "95% bounds", ...(paired ? ["wins / losses / ties"] : [])];
  const absent = told.ratios.filter((each) => each.why).map((each) =>
    `${subject(each)}: ${each.why}${each.known_from ? ` It will be known from ${clock(each.known_from)}.` : ""}`);
  const ids = Object.entries(told.examples).filter(([, some]) => some.length).map(([side, some]) => `Some ${side}: ${some.map((each) => each.id).join(", ")}`);
  return [
    html("p", { class: "lead" }, told.summary),
    table(headings, told.ratios.map(row), 2, (cells) => cells.slice(0, 1)),
    note(paired
      ? `Paired, on ${counted(told.pairs, "answered id")} that both predicted, in the window ${told.window}.`
      : `Unpaired, on ${amount(told.baseline_pairs)} and ${amount(told.pairs)} pairs from the time when both ran, in the window ${told.window}.`,
    " The bounds hold however often they are read."),
    [...absent, ...told.notes, ...ids].map((text) => note(text)),
  ];
}

for (const id of ["metric", "margin", "over"]) {
  $(id).addEventListener("change", () => location.assign(address({ [id]: $(id).value.trim() })));
}
for (const id of ["left", "right"]) {
  $(id).addEventListener("change", () => location.assign(address({ left: $("left").value, right: $("right").value, metric: "" })));
}

import { address, choice, link, toModel } from "./address.js";
import { $, fill, html, offer } from "./dom.js";
import { amount, badge, note, paged, share, table } from "./parts.js";

const FEWEST_ROWS = 12;
const COLUMNS = {
  model: "model", verdict: "objectives", class: "class", samples: "pairs",
  accuracy: "accuracy", precision: "precision", recall: "recall", f1: "F1",
};

export function worstFirst(models) {
  const urgency = (model) => (model.verdict === "breached" ? 2 : model.drift_summary ? 1 : 0);
  return models.toSorted((a, b) => urgency(b) - urgency(a) || (a.recall_upper ?? 2) - (b.recall_upper ?? 2));
}

const labelsOf = (model) => Object.entries(model.labels).map(([name, value]) => `${name}=${value}`);
export const withLabel = (models) => models.filter((each) => !choice().get("label") || labelsOf(each).includes(choice().get("label")));

/** `order` is a column, with a minus in front for downwards. What is not known comes last. */
function sorted(models, order) {
  const [column, sign] = order.startsWith("-") ? [order.slice(1), -1] : [order, 1];
  const apart = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  return worstFirst(models).sort(({ [column]: a }, { [column]: b }) =>
    (a == null || b == null ? (a == null) - (b == null) : sign * apart(a, b)));
}

export function showModels({ models, detail }) {
  const [sought, order] = [$("filter").value.trim(), choice().get("sort") ?? ""];
  $("filter").hidden = models.length <= FEWEST_ROWS && !sought;
  const label = choice().get("label") ?? "";
  const labels = [...new Set([...models.flatMap(labelsOf), label])].filter(Boolean).sort();
  offer("label", [["", "every label"], ...labels.map((each) => [each, each])], label);
  $("label").hidden = !labels.length;
  const found = sorted(withLabel(models), order).filter((each) => each.model.toLowerCase().includes(sought.toLowerCase()));
  const headings = Object.entries(COLUMNS).map(([column, text]) =>
    link({ sort: order === column ? `-${column}` : column }, text + ({ [column]: " ↑", [`-${column}`]: " ↓" }[order] ?? "")));
  const row = (each) => [
    link(toModel(each.model), each.model, each.model === detail?.model),
    [each.has_events ? badge(each.verdict) : html("span", { class: "faint" }, "no events"), each.drift_summary ? [" ", badge("drift"), note(each.drift_summary)] : null],
    each.class ?? html("span", { class: "faint" }, "macro average"), amount(each.samples),
    ...["accuracy", "precision", "recall", "f1"].map((ratio) => share(each[ratio])),
  ];
  // Every breach fits on the first page, with the worst of the rest.
  const size = Math.max(FEWEST_ROWS, 4 + models.filter((each) => each.verdict === "breached").length);
  fill("models",
    paged("models", found, (some) => table(headings, some.map(row), 3, (cells) => cells.slice(0, 1)), size),
    models.length > 0 && !found.length && note(sought ? `No model's name holds “${sought}”.` : `No model has the label ${label}.`));
}

$("label").addEventListener("change", ({ target }) => location.assign(address({ ...toModel(""), label: target.value })));

import { $, fill, html } from "./dom.js";
import { amount, badge, choice, link, note, paged, share, table } from "./parts.js";

const FEWEST_ROWS = 12;
const COLUMNS = {
  model: "model", verdict: "objectives", class: "class", samples: "pairs",
  accuracy: "accuracy", precision: "precision", recall: "recall", f1: "F1",
};

export function worstFirst(models) {
  const breached = (model) => model.verdict === "breached";
  return models.toSorted((a, b) => breached(b) - breached(a) || (a.recall ?? 2) - (b.recall ?? 2));
}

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
  const found = sorted(models, order).filter((each) => each.model.toLowerCase().includes(sought.toLowerCase()));
  const headings = Object.entries(COLUMNS).map(([column, text]) =>
    link({ sort: order === column ? `-${column}` : column }, text + ({ [column]: " ↑", [`-${column}`]: " ↓" }[order] ?? "")));
  const row = (each) => [
    link({ model: each.model, class: "", left: "", right: "" }, each.model, each.model === detail?.model),
    badge(each.verdict), each.class ?? html("span", { class: "faint" }, "macro average"), amount(each.samples),
    ...["accuracy", "precision", "recall", "f1"].map((ratio) => share(each[ratio])),
  ];
  // Every breach fits on the first page, with the worst of the rest.
  const size = Math.max(FEWEST_ROWS, 4 + models.filter((each) => each.verdict === "breached").length);
  fill("models",
    paged("models", found, (some) => table(headings, some.map(row), 3, (cells) => cells.slice(0, 1)), size),
    models.length > 0 && !found.length && note(`No model's name holds “${sought}”.`));
}

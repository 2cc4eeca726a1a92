import { showDetail } from "./detail.js";
import { $, amount, badge, clock, fill, html, note, share, table } from "./dom.js";

const REFRESH_MS = 2000;
const MOST_MODELS = 12;
let latest = null;
let timer = null;
let newestRequest = 0;

// What is chosen lives in the address, so that a view can be linked to.
const choice = () => new URLSearchParams(location.hash.slice(1));

function link(changes) {
  const wanted = Object.entries({ ...Object.fromEntries(choice()), ...changes });
  return `#${new URLSearchParams(wanted.filter(([, value]) => value))}`;
}

async function refresh() {
  clearTimeout(timer);
  const request = ++newestRequest;
  const began = performance.now();
  let data = null;
  try {
    const address = new URL(`v1/scores?${choice()}`, location.origin + location.pathname);
    const reply = await fetch(address, { signal: AbortSignal.timeout(20000) });
    if (reply.status === 404 && location.hash.length > 1) return location.replace("#");
    if (reply.ok) data = await reply.json();
  } catch {
    // The banner says so, and the next refresh tries again.
  }
  if (request !== newestRequest) return;
  timer = setTimeout(refreshIfSeen, Math.max(REFRESH_MS, 10 * (performance.now() - began)));
  const problems = data?.problems ?? ["recalld does not answer. These numbers are old."];
  document.body.classList.toggle("stale", !data);
  $("problems").textContent = problems.join("\n");
  $("problems").hidden = !problems.length;
  if (data) show((latest = data));
}

const refreshIfSeen = () => document.hidden || refresh();

function show(data) {
  const breached = data.models.filter((model) => model.verdict === "breached").length;
  document.title = breached ? `(${breached} breached) recalld` : "recalld";
  $("simulated").hidden = !data.simulated;
  $("windows").replaceChildren(...data.windows.map((name) =>
    html("a", { href: link({ window: name }), "aria-current": name === data.window }, name)));
  $("empty").hidden = data.models.length > 0;
  showModels(data);
  $("detail").hidden = !data.detail;
  if (data.detail) showDetail(data, choice().get("class"));
  else if (data.models.length) location.replace(link({ model: worstFirst(data.models)[0].model }));

  const refused = Object.values(data.rejected).reduce((sum, count) => sum + count, 0);
  const rows = data.refusals.slice(0, 8).map((each) => [clock(each.time), each.reason, `${each.place}: ${each.message}`]);
  fill("refusals", rows.length && table(["time", "reason", "record"], rows, 3));
  $("records").textContent = `${amount(data.records)} records read, ${amount(refused)} refused.`;
}

function worstFirst(models) {
  const rank = (model) => ["met", "breached"].indexOf(model.verdict);
  return models.toSorted((a, b) => rank(b) - rank(a));
}

function showModels({ models, detail }) {
  $("filter").hidden = models.length <= MOST_MODELS;
  const sought = $("filter").value.toLowerCase();
  const found = worstFirst(models).filter((each) => each.model.toLowerCase().includes(sought));
  const rows = found.slice(0, MOST_MODELS).map((each) => [
    html("a", { href: link({ model: each.model, class: "" }), "aria-current": each.model === detail?.model }, each.model),
    badge(each.verdict), each.class ?? html("span", { class: "faint" }, "macro average"), amount(each.samples),
    ...["accuracy", "precision", "recall", "f1"].map((ratio) => share(each[ratio])),
  ]);
  const headings = ["model", "objectives", "class", "pairs", "accuracy", "precision", "recall", "F1"];
  const cut = found.length > MOST_MODELS && note(`The first ${MOST_MODELS} of ${amount(found.length)}, breached ones first.`);
  fill("models", models.length && table(headings, rows, 3), cut);
}

$("filter").addEventListener("input", () => showModels(latest));
$("class").addEventListener("change", ({ target }) => location.assign(link({ class: target.value })));
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refreshIfSeen);
refresh();

import { showComparison } from "./compare.js";
import { showDetail } from "./detail.js";
import { $, fill, html, update } from "./dom.js";
import { showHistory } from "./history.js";
import { showModels, worstFirst } from "./models.js";
import { address, amount, ask, banner, choice, clock, link, pages, span, table } from "./parts.js";

const REFRESH_MS = 2000;
let latest = null;
let mistake = null;
let heardAt = null;
let request = { number: 0, began: null, failed: false };
let took = [0];
let timer = null;
let pressed = false;

// The quickest of the last few, so that one stall does not slow the page down afterwards.
const usualMs = () => Math.min(...took);

async function scores() {
  const { window, model, class: class_ } = Object.fromEntries(choice());
  let error = null;
  for (const query of [{ window, model, class: class_ }, { window }, {}]) {
    const data = await ask("v1/scores", query);
    if (!data.error) return [data, error];
    error ??= data.error;
  }
  throw new Error(error);
}

async function refresh() {
  clearTimeout(timer);
  const own = (request = { ...request, number: request.number + 1, began: request.began ?? performance.now() });
  const found = await scores().catch(() => null);
  if (own !== request) return;
  if (found) [[latest, mistake], heardAt, took] = [found, Date.now(), [...took.slice(-2), performance.now() - own.began]];
  request = { number: own.number, began: null, failed: !found };
  timer = setTimeout(refreshIfSeen, Math.max(REFRESH_MS, Math.min(5 * REFRESH_MS, 5 * usualMs())));
  showProblems();
  show();
}

const refreshIfSeen = () => document.hidden || refresh();

function showProblems() {
  const late = request.began !== null && performance.now() - request.began > Math.max(1500, 3 * usualMs());
  const stale = request.failed || late;
  const limits = (latest?.limits_reached ?? []).map((name) => `The limit ${name} is reached, so something is turned away or left out.`);
  const { segments = 0, whole = 0 } = latest?.out_of_memory ?? {};
  if (segments + whole) {
    limits.push(`Counts past limits.memory are read from the store, which is slower: the segments of ${segments} models, and all of ${whole}.`);
  }
  const problems = stale ? ["recalld does not answer."] : [...(latest?.problems ?? []), ...limits];
  // The age is not read out again every second.
  const age = stale && heardAt && html("span", { "aria-live": "off" }, ` These numbers are stale: ${span(Date.now() - heardAt)} old.`);
  document.body.classList.toggle("stale", stale);
  update("problems", problems.join("\n"), age);
  $("problems").hidden = !problems.length;
}

function show() {
  if (!latest || pressed) return;
  const data = latest;
  const breached = data.models.filter((model) => model.verdict === "breached").length;
  document.title = breached ? `(${breached} breached) recalld` : "recalld";
  $("simulated").hidden = !data.simulated;
  update("windows", data.windows.map((name) => link({ window: name }, name, name === data.window)));
  update("mistake", mistake && banner("warn", `${mistake} `, html("a", { href: "#" }, "Show the usual view")));
  $("empty").hidden = data.models.length > 0;
  showModels(data);
  $("detail").hidden = !data.detail;
  if (data.detail) {
    showDetail(data);
    showComparison(data, heardAt);
    showHistory(data.detail);
  } else if (data.models.length && !mistake && !choice().get("model")) {
    location.replace(address({ model: worstFirst(data.models)[0].model }));
  }
  showRefusals(data);
}

function showRefusals({ rejected, refusals, records, retired }) {
  const reasons = Object.entries(rejected).filter(([, count]) => count).sort((a, b) => b[1] - a[1]);
  fill("refusals", reasons.map(([reason, count]) => html("div", { "data-key": reason },
    html("h3", {}, `${reason}: ${amount(count)}`),
    table(["time", "record"], refusals.filter((each) => each.reason === reason)
      .map((each) => [clock(each.time), `${each.place}: ${each.message}`]), 2))));
  const refused = reasons.reduce((sum, [, count]) => sum + count, 0);
  update("records", `${amount(records)} records read, ${amount(refused)} refused.`, retired ? ` Retired models: ${amount(retired)}.` : null);
}

$("filter").addEventListener("input", () => {
  pages.delete("models");
  show();
});
$("class").addEventListener("change", ({ target }) => location.assign(address({ class: target.value })));
document.addEventListener("click", ({ target }) => {
  if (target.dataset.list) pages.set(target.dataset.list, Number(target.dataset.page));
});
// Nothing moves between the press and the release of a click.
document.addEventListener("pointerdown", ({ target }) => { pressed = !target.matches("select, input"); });
for (const end of ["pointerup", "pointercancel", "contextmenu", "click"]) {
  document.addEventListener(end, () => setTimeout(() => {
    pressed = false;
    show();
  }));
}
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refreshIfSeen);
setInterval(showProblems, 500);
refresh();

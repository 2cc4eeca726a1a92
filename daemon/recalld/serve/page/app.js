import { address, choice, link, toClass } from "./address.js";
import { ask } from "./api.js";
import { showComparison } from "./compare.js";
import { showDetail } from "./detail.js";
import { $, fill, html, update } from "./dom.js";
import { showHistory } from "./history.js";
import { showModels, withLabel, worstFirst } from "./models.js";
import { amount, banner, clock, counted, pages, span, table, zone } from "./parts.js";
import { cursors } from "./readings.js";
import { showTabs } from "./tabs.js";
import { forgottenNotice, showTeam } from "./team.js";

const REFRESH_MS = 2000;
let latest = null;
let mistake = null;
let denied = null;
let heardAt = null;
let request = { number: 0, began: null, failed: false };
let took = [0];
let timer = null;
let pressed = false;
let chosenBefore = choice();
/** The model to bring into view once it is drawn. */
let awaited = choice().get("model");

/** An element, and where on the screen it is to stay while what stands above it is redrawn. */
let anchor = null;
/** Where the page was scrolled to, when Back has led here. */
let returning = null;

// The quickest of the last few, so that one stall does not slow the page down afterwards.
const usualMs = () => Math.min(...took);

/** A mistyped link gets its message, beside the nearest view that there is. */
async function scores() {
  const { window, model, class: class_, threshold, breach, kind, segment, value, start } = Object.fromEntries(choice());
  let mistake = null;
  for (const query of [{ window, model, class: class_, threshold, breach, kind, segment, value, start }, { window }, {}]) {
    const data = await ask("v1/scores", query);
    if ([401, 403].includes(data.status)) return { latest: null, mistake: null, denied: data };
    if (!data.error) return { latest: data, mistake, denied: null };
    mistake ??= data.error;
  }
  throw new Error(mistake);
}

async function refresh() {
  clearTimeout(timer);
  const own = (request = { ...request, number: request.number + 1, began: request.began ?? performance.now() });
  const found = await scores().catch(() => null);
  if (own !== request) return;
  if (found) {
    ({ latest, mistake, denied } = found);
    heardAt = Date.now();
    took = [...took.slice(-2), performance.now() - own.began];
  }
  request = { number: own.number, began: null, failed: !found };
  if (!denied) timer = setTimeout(refreshIfSeen, Math.max(REFRESH_MS, Math.min(5 * REFRESH_MS, 5 * usualMs())));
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
    limits.push(`Counts past limits.memory are read from the store, which is slower: the segments of ${counted(segments, "model")}, and all of ${counted(whole, "model")}.`);
  }
  const problems = stale ? ["recalld does not answer."] : [...(latest?.problems ?? []), ...limits];
  // The age is not read out again every second.
  const age = stale && heardAt && html("span", { "aria-live": "off" }, ` These numbers are stale: ${span(Date.now() - heardAt)} old.`);
  document.body.classList.toggle("stale", stale);
  update("problems", problems.join("\n"), age);
  $("problems").hidden = !problems.length;
}

function show() {
  if (pressed) return;
  const data = latest;
  showTeam(data, denied);
  $("content").hidden = !data;
  if (!data) return;
  const breached = data.models.filter((model) => model.verdict === "breached").length;
  document.title = breached ? `(${breached} breached) recalld` : "recalld";
  zone.name = data.timezone;
  update("zone", `Times are in ${zone.name}`);
  $("simulated").hidden = !data.simulated;
  update("windows", data.windows.map((name) => link({ window: name }, name, name === data.window)));
  update("notices", forgottenNotice(data),
    mistake && banner("warn", `${mistake} `, html("a", { href: "#" }, "Show the usual view")),
    data.broken_files.map((message) => banner("warn", `${message} That change is not in force.`)));
  update("left-out", data.left_out);
  $("empty").hidden = data.models.length > 0;
  showModels(data);
  showRefusals(data);
  // While another model is on its way, the last one's figures must not pass for its own.
  $("detail").hidden = !data.detail || (request.failed && data.detail.model !== choice().get("model"));
  if (data.detail) showModel(data);
  else if (withLabel(data.models).length && !mistake && !choice().get("model") && request.began === null) {
    chosenBefore.set("model", worstFirst(withLabel(data.models))[0].model);
    location.replace(address({ model: chosenBefore.get("model") }));
  }
}

function showModel(data) {
  showDetail(data);
  showComparison(data, heardAt);
  showHistory(data.detail, data.now);
  showTabs();
  keepPlace(request.began === null);
  if (awaited !== data.detail.model) return;
  awaited = null;
  const { top } = $("name").getBoundingClientRect();
  if (top > innerHeight / 2 || top < 0) $("detail").scrollIntoView();
}

function keepPlace(isDrawn) {
  if (returning !== null) scrollTo(0, returning);
  else if (anchor) scrollBy(0, anchor.element.getBoundingClientRect().top - anchor.top);
  if (isDrawn) [anchor, returning] = [null, null];
}

function leaving(from) {
  history.replaceState({ scrollY }, "");
  const element = from.closest("[data-part] .card");
  anchor = element && { element, top: element.getBoundingClientRect().top };
}

function showRefusals({ rejected, refusals, records, retired, refused_requests: requests }) {
  // A team sees its own latest refusals, and no totals.
  const reasons = [...new Set([...Object.keys(rejected).filter((each) => rejected[each]), ...refusals.map((each) => each.reason)])];
  fill("refusals", reasons.sort((a, b) => rejected[b] - rejected[a]).map((reason) => html("div", { "data-key": reason },
    html("h3", {}, reason, reason in rejected && `: ${amount(rejected[reason])}`),
    refusals.length > 0 && table(["time", "record"], refusals.filter((each) => each.reason === reason)
      .map((each) => [clock(each.time), `${each.place}: ${each.message}`]), 2))),
  requests.length > 0 && html("div", { "data-key": "requests" }, html("h3", {}, "Posts refused whole"),
    table(["route", "latest", "posts"], requests.map((each) => [`${each.route}: ${each.status}`, `${clock(each.time)}: ${each.message}`, amount(each.times)]), 2)));
  const refused = Object.values(rejected).reduce((sum, count) => sum + count, 0);
  update("records", records > 0 && `${counted(records, "record")} read, ${amount(refused)} refused.`, retired > 0 && ` Retired models: ${amount(retired)}.`);
}

/** A list that now holds other things starts at its first page. */
function followAddress() {
  const changed = (...keys) => keys.some((key) => choice().get(key) !== chosenBefore.get(key));
  const ofModels = changed("sort", "label", "window") ? 0 : pages.get("models");
  if (changed("model", "window", "by")) pages.clear();
  if (changed("model", "class", "window", "by")) cursors.clear();
  pages.set("models", ofModels);
  returning = history.state?.scrollY ?? null;
  const isToBreach = choice().get("breach") && changed("breach", "segment", "value", "start");
  if (returning === null && (changed("model") || isToBreach)) [awaited, anchor] = [choice().get("model"), null];
  const turned = changed("part") && !changed("model") && returning === null;
  chosenBefore = choice();
  refresh();
  show();
  if (turned && $("tabs").getBoundingClientRect().top > innerHeight / 2) $("tabs").scrollIntoView();
}

$("filter").addEventListener("input", () => {
  pages.delete("models");
  show();
});
$("class").addEventListener("change", ({ target }) => location.assign(address(toClass(target.value))));
document.addEventListener("click", ({ target }) => {
  if (target.closest("a[href^='#']")) leaving(target);
  if (target.dataset.list) pages.set(target.dataset.list, Number(target.dataset.page));
  if (target.matches("#models a[aria-current='true']")) awaited = choice().get("model");
});
// Nothing moves between the press and the release of a click.
document.addEventListener("pointerdown", ({ target }) => { pressed = !target.matches("select, input"); });
for (const end of ["pointerup", "pointercancel", "contextmenu", "click"]) {
  document.addEventListener(end, () => setTimeout(() => {
    pressed = false;
    show();
  }));
}
history.scrollRestoration = "manual";
addEventListener("redraw", show);
addEventListener("hashchange", followAddress);
document.addEventListener("visibilitychange", refreshIfSeen);
setInterval(showProblems, 500);
refresh();

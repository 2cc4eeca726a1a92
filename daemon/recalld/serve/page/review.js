// The review screen: one pick at a time, with no sign of what the model said until it is answered.
import { choice } from "./address.js";
import { ask, token } from "./api.js";
import { inStableOrder, isKnown, keysOf, matching } from "./classes.js";
import { $, html, update } from "./dom.js";
import { amount, interval, note, share } from "./parts.js";

const AMONG = 30;
const MOST_BUTTONS = 200;
const IDLE_MS = 5000;
/** Nobody has read an item so soon. It is the rest of a double click, or a key that bounced. */
const UNSEEN_MS = 500;

const model = choice().get("model") ?? "default";
const skipped = new Set();
const done = [];
let ticked = new Set();
let queue = null;
let classes = [];
let current = null;
let shownAt = 0;
let highlighted = 0;
let firstInterval = null;
let busy = false;
/** Null until the person has been asked. */
let reviewer = localStorage.getItem("reviewer");
let needsToken = false;

const typed = () => $("typed").value.trim();
const needsName = () => queue?.asks_name && (reviewer === null || (queue.needs_name && !reviewer));
const isWorking = () => Boolean(queue) && !needsToken && !needsName();

async function call(path, query, body) {
  const options = { method: body ? "POST" : "GET", body, secret: $("token").value.trim() || token.get() };
  const data = await ask(path, query, options).catch(() => ({ error: "recalld does not answer. Try again." }));
  needsToken = [401, 403].includes(data.status);
  if (data.error) throw new Error(data.status === 401 ? "Type a token that may review." : data.error);
  return data;
}

/** One thing at a time. The focus then leaves any button, so that no key presses it again. */
async function attempt(work) {
  if (busy) return;
  busy = true;
  const was = current;
  const problem = await work().then(() => null, (error) => error.message);
  busy = false;
  update("problem", problem);
  $("problem").hidden = !problem;
  show();
  if (!isWorking()) $("start").querySelector("label:not([hidden]) input")?.focus();
  else if (current !== was) {
    shownAt = performance.now();
    $("item").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

const onceSeen = (work) => current && performance.now() - shownAt > UNSEEN_MS && attempt(work);

function turnTo(pick, ticks = []) {
  [current, ticked] = [pick, new Set(ticks)];
  clearSearch();
}

function clearSearch() {
  $("typed").value = "";
  highlighted = 0;
}

async function next() {
  turnTo(null);
  queue = await call("page/reviews", { model, reviewer });
  classes = inStableOrder(queue.model, queue);
  const offered = queue.picks.filter((pick) => !skipped.has(pick.id)).slice(0, AMONG);
  turnTo(offered[Math.floor(Math.random() * offered.length)] ?? null);
  showProgress();
}

const post = (pick, fields) => call("v1/reviews", {}, { id: pick.id, model: pick.model, reviewer: reviewer ?? "", ...fields });
const inWords = (answer) => [answer].flat().join(", ") || "none of these";

async function answer(value) {
  const pick = current;
  const { unmatched, accepted } = await post(pick, { answer: value });
  if (!accepted) throw new Error("The config drops that class, so the answer was not counted.");
  if (unmatched) {
    skipped.add(pick.id);
    update("last");
    await next();
    throw new Error("That pick had passed its horizon, so your answer was not counted.");
  }
  done.push({ pick, answer: value });
  const told = await call("page/prediction", { model, id: pick.id }).catch(() => null);
  const score = told?.score == null ? "" : `, with a score of ${share(told.score)}`;
  update("last", `You said ${inWords(value)}.`, told && ` The model said ${inWords(told.prediction)}${score}.`);
  await next();
}

async function send() {
  if (typed()) throw new Error(`“${typed()}” is not ticked. Choose it, or clear the search.`);
  if (!ticked.size) throw new Error("Tick a class, or choose “None of these”.");
  await answer([...ticked]);
}

async function skip() {
  skipped.add(current.id);
  done.push({ pick: current });
  await next();
}

async function undo() {
  if (!done.length) return;
  const { pick, answer: was } = done.at(-1);
  if (was !== undefined) await post(pick, { withdrawn: true });
  done.pop();
  skipped.delete(pick.id);
  queue.open += was !== undefined;
  turnTo(pick, Array.isArray(was) ? was : []);
  update("last", was !== undefined && `Your answer, ${inWords(was)}, is taken back.`);
}

async function choose(name) {
  if (!queue.multilabel) return answer(name);
  if (!ticked.delete(name)) ticked.add(name);
  if (typed()) $("item").focus({ preventScroll: true });
  clearSearch();
}

async function chooseHighlighted() {
  const name = offered()[highlighted];
  if (name === undefined) throw new Error(`No class holds “${typed()}”.${queue.closed ? "" : " To make it one, press its button."}`);
  await choose(name);
}

async function showProgress() {
  const { detail } = await ask("v1/scores", { model, window: "all" }).catch(() => ({}));
  if (!detail) return;
  const ratio = detail.class ? "recall" : "accuracy";
  const range = interval(detail.ratios, ratio);
  firstInterval ??= range || null;
  const name = detail.class ? `Recall of ${detail.class}` : "Accuracy";
  const before = range && range !== firstInterval ? ` When you began: ${firstInterval}.` : "";
  update("progress", range ? `${name} lies from ${range} (95%).${before}` : `${name} is not known yet.`);
}

function item() {
  if (!current) return note(skipped.size ? "Only those that you skipped are left. Reload to see them." : "Nothing waits for a review.");
  const field = ([name, text]) => html("div", { "data-key": name }, html("dt", {}, name), html("dd", { dir: "auto" }, text ?? "–"));
  return html("div", { "data-key": current.id },
    html("dl", {}, [...Object.entries(current.show), ["id", current.id]].map(field)),
    current.link && html("a", { href: current.link, target: "_blank", rel: "noopener noreferrer" }, "Open it"));
}

const offered = () => matching([...new Set([...classes, ...ticked])], typed());

function buttons() {
  const [found, keys] = [offered(), keysOf(classes)];
  const button = (name, at) => html("button", {
    "data-key": name,
    "data-class": name,
    "aria-pressed": queue.multilabel ? ticked.has(name) : null,
    class: typed() && at === highlighted ? "highlighted" : null,
  }, !typed() && keys.has(name) && html("kbd", {}, keys.get(name)), " ", html("bdi", {}, name));
  const isNew = typed() && !queue.closed && !isKnown(found, typed());
  return [
    found.filter((name, at) => at < MOST_BUTTONS || ticked.has(name)).map(button),
    isNew && html("button", { "data-key": "", "data-class": typed(), class: "new" }, "New class: ", html("bdi", {}, typed())),
    found.length > MOST_BUTTONS && note(`Type to find the other ${amount(found.length - MOST_BUTTONS)}.`),
  ];
}

function show() {
  $("start").hidden = isWorking() || !(needsToken || queue);
  $("asks-token").hidden = !needsToken;
  $("asks-name").hidden = !needsName();
  $("work").hidden = !isWorking();
  $("who").hidden = !(isWorking() && queue.asks_name);
  if (!queue) return;
  update("who", `You are ${reviewer || "nameless"}`);
  update("name", queue.model);
  update("left", `${amount(queue.open)} left`);
  update("item", item());
  update("answers", current && buttons());
  $("choosing").hidden = !current;
  $("sending").hidden = !queue.multilabel;
  $("undo").disabled = !done.length;
  $("skip").disabled = !current;
}

const ON_BUTTONS = {
  send: () => onceSeen(send),
  none: () => onceSeen(() => answer([])),
  skip: () => onceSeen(skip),
  undo: () => (!current || performance.now() - shownAt > UNSEEN_MS) && attempt(undo),
};

$("work").addEventListener("click", ({ target, detail: clicks }) => {
  const button = target.closest("button");
  if (!button) return;
  if (clicks) $("item").focus({ preventScroll: true });
  if ("class" in button.dataset) onceSeen(() => choose(button.dataset.class));
  else ON_BUTTONS[button.id]();
});

function whileSearching(key) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (step) return () => (highlighted = Math.max(0, Math.min(offered().length - 1, MOST_BUTTONS - 1, highlighted + step)));
  return { Enter: () => onceSeen(chooseHighlighted), Escape: clearSearch }[key];
}

function shortcut({ key, target }) {
  const [name] = [...keysOf(classes)].find(([, own]) => own === key) ?? [];
  if (name !== undefined && target !== $("typed")) return () => onceSeen(() => choose(name));
  const sends = queue.multilabel && !target.matches("button, a");
  return { ArrowRight: ON_BUTTONS.skip, ArrowLeft: ON_BUTTONS.undo, Enter: sends && ON_BUTTONS.send }[key];
}

document.addEventListener("keydown", (event) => {
  if (!isWorking() || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const isSearching = typed() && event.target === $("typed");
  const work = isSearching ? whileSearching(event.key) : shortcut(event);
  if (work) {
    event.preventDefault();
    if (!event.repeat || event.key.match(/Up|Down/)) work();
    show();
  } else if (current && event.key.length === 1 && event.key !== " " && event.target !== $("typed")) {
    $("typed").focus();
    if (event.key === "/") event.preventDefault();
  }
});
$("typed").addEventListener("input", () => {
  highlighted = 0;
  show();
});
$("start").addEventListener("submit", (event) => {
  event.preventDefault();
  if (needsName()) localStorage.setItem("reviewer", (reviewer = $("reviewer").value.trim()));
  done.length = 0;
  attempt(async () => {
    await next();
    if (queue.needs_name && reviewer === "") throw new Error("Type your name first, since each person has one vote.");
  });
});
$("who").addEventListener("click", () => {
  [$("reviewer").value, reviewer] = [reviewer, null];
  attempt(async () => {});
});
$("back").href = `.#${new URLSearchParams({ model })}`;
setInterval(() => current || document.hidden || !$("start").hidden || attempt(next), IDLE_MS);
attempt(next);

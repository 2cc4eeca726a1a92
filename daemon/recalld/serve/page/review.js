// The review screen: one pick at a time, with no sign of what the model said until it is answered.
import { choice } from "./address.js";
import { ask, token } from "./api.js";
import { $, html, update } from "./dom.js";
import { amount, interval, note, share } from "./parts.js";

const KEYS = [..."1234567890"];
const AMONG = 30;
const IDLE_MS = 5000;
const model = choice().get("model") ?? "default";
const skipped = new Set();
const done = [];
const ticked = new Set();
let queue = null;
let current = null;
let firstInterval = null;
let busy = false;

async function call(path, query, body) {
  const options = { method: body ? "POST" : "GET", body, secret: $("token").value.trim() || token.get() };
  const data = await ask(path, query, options).catch(() => ({ error: "recalld does not answer. Try again." }));
  if ([401, 403].includes(data.status)) {
    $("asks-token").hidden = false;
    throw new Error(data.status === 403 ? data.error : "Type a token that may review.");
  }
  if (data.error) throw new Error(data.error);
  return data;
}

/** One thing at a time, so that a key that is pressed twice does not answer two picks. */
async function attempt(work) {
  if (busy) return;
  busy = true;
  const problem = await work().then(() => null, (error) => error.message);
  busy = false;
  update("problem", problem);
  $("problem").hidden = !problem;
  show();
}

async function next() {
  current = null;
  ticked.clear();
  queue = await call("page/reviews", { model });
  const offered = queue.picks.filter((pick) => !skipped.has(pick.id)).slice(0, AMONG);
  current = offered[Math.floor(Math.random() * offered.length)] ?? null;
  showProgress();
}

async function answer(value) {
  const pick = current;
  if (!pick) return;
  const reviewer = $("reviewer").value.trim();
  if (queue.needs_name && !reviewer) throw new Error("Type your name first, since each person has one vote.");
  await call("v1/reviews", {}, { id: pick.id, model: pick.model, answer: value, reviewer });
  done.push({ ...pick, answer: value });
  const told = await call("page/prediction", { model, id: pick.id }).catch(() => null);
  const score = told?.score == null ? "" : `, with a score of ${share(told.score)}`;
  update("last", `You said ${value}.`, told && ` The model said ${told.prediction}${score}.`);
  await next();
}

async function skip() {
  if (!current) return;
  skipped.add(current.id);
  done.push(current);
  await next();
}

async function undo() {
  if (!done.length) return;
  current = done.pop();
  skipped.delete(current.id);
  update("last", "answer" in current && `You said ${current.answer}. That stands until you answer again.`);
}

async function choose(name) {
  if (!queue.multilabel) await answer(name);
  else if (!ticked.delete(name)) ticked.add(name);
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
  const field = ([name, text]) => html("div", { "data-key": name }, html("dt", {}, name), html("dd", {}, text ?? "–"));
  return html("div", { "data-key": current.id },
    html("dl", {}, [...Object.entries(current.show), ["id", current.id]].map(field)),
    current.link && html("a", { href: current.link, target: "_blank", rel: "noopener noreferrer" }, "Open it"));
}

function show() {
  if (!queue) return;
  const button = (name, at) => html("button",
    { "data-key": name, "data-class": name, "aria-pressed": queue.multilabel ? ticked.has(name) : null },
    KEYS[at] && html("kbd", {}, KEYS[at]), ` ${name}`);
  update("name", queue.model);
  update("left", `${amount(queue.open)} left`);
  update("item", item());
  update("answers", current && queue.classes.slice(0, 30).map(button),
    current && queue.multilabel && html("button", { "data-send": "" }, html("kbd", {}, "Enter"), " Send"));
  update("classes", queue.classes.map((name) => html("option", { value: name, "data-key": name })));
  $("asks-class").hidden = !current || (queue.closed && queue.classes.length <= KEYS.length);
  $("asks-name").hidden = !queue.asks_name;
  $("undo").disabled = !done.length;
  $("skip").disabled = !current;
}

const send = () => answer([...ticked]);
document.addEventListener("click", ({ target }) => {
  const { dataset = {}, id } = target.closest("button") ?? {};
  const work = "class" in dataset ? () => choose(dataset.class) : "send" in dataset ? send : { skip, undo }[id];
  if (work) attempt(work);
});
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const name = queue?.classes[KEYS.indexOf(event.key)];
  const work = name ? () => choose(name) : { s: skip, u: undo, enter: queue?.multilabel && send }[event.key.toLowerCase()];
  if (!work) return;
  event.preventDefault();
  attempt(work);
});
$("typed").addEventListener("keydown", ({ key, target }) => {
  const name = target.value.trim();
  if (key !== "Enter" || !name) return;
  target.value = "";
  attempt(() => choose(name));
});
$("token").addEventListener("change", () => current || attempt(next));
$("reviewer").value = localStorage.getItem("reviewer") ?? "";
$("reviewer").addEventListener("change", ({ target }) => localStorage.setItem("reviewer", target.value));
$("back").href = `.#${new URLSearchParams({ model })}`;
setInterval(() => current || document.hidden || attempt(next), IDLE_MS);
attempt(next);

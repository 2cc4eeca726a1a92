// Signing in with a team's token, and what a token with `manage` may do.
import { address, toModel } from "./address.js";
import { ask, token } from "./api.js";
import { $, update } from "./dom.js";
import { banner } from "./parts.js";

const QUESTIONS = {
  accept: (model) => `Accept the present level of ${model}?\n\nIts breaches are erased, and its objectives start afresh. ` +
    "A max_drop objective learns the present level as normal. An at_least objective keeps its target. Its counts stay.",
  forget: (model) => `Forget ${model}?\n\nIts counts, history and breaches are deleted for good.`,
};
let shown = null;
let forgotten = null;

export function forgottenNotice({ models }) {
  const row = models.find((each) => each.model === forgotten);
  const stays = row ? " It stays in the list, with no events, because the config names it." : "";
  return forgotten && !row?.has_events && banner("good", `All that was stored of ${forgotten} is forgotten.${stays}`);
}

/** `denied` is the daemon's reply, if it wants a token. */
export function showTeam(data, denied) {
  $("sign-in").hidden = !denied;
  $("sign-out").hidden = !token.get();
  update("denied", denied && token.get() && (denied.status === 401 ? "recalld does not know that token." : denied.error));
  update("signed-in", data?.token && `Token: ${data.token.name}`);
  $("manage").hidden = !data?.token?.may_manage;
  $("routes").hidden = Boolean(data?.token || denied);
  if (shown !== data?.detail?.model) update("managed");
  shown = data?.detail?.model;
}

async function manage(action) {
  const model = shown;
  if (!confirm(QUESTIONS[action](model))) return;
  const query = { model, exact: "true", objectives: `${action === "accept"}` };
  const { error } = await ask("v1/forget", query, { method: "POST" })
    .catch(() => ({ error: "recalld did not answer, so this may not have been done." }));
  update("managed", error ?? "Done.");
  if (!error && action === "forget") {
    forgotten = model;
    location.replace(address({ ...toModel(""), part: "" }));
  }
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set($("token").value.trim());
  location.reload();
});
$("sign-out").addEventListener("click", () => {
  token.forget();
  location.reload();
});
for (const action of Object.keys(QUESTIONS)) $(action).addEventListener("click", () => manage(action));

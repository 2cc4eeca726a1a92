// What is chosen lives in the address, so that a view can be linked to.
import { html } from "./dom.js";

export const choice = () => new URLSearchParams(location.hash.slice(1));

export function address(changes) {
  const wanted = Object.entries({ ...Object.fromEntries(choice()), ...changes });
  return `#${new URLSearchParams(wanted.filter(([, value]) => value))}`;
}

export const link = (changes, text, current) => html("a", { href: address(changes), "aria-current": current }, text);

/** These name one breach, as an alert's link does. */
const OF_BREACH = { breach: "", kind: "", segment: "", value: "", start: "" };
export const toClass = (name) => ({ ...OF_BREACH, class: name });
export const toModel = (model) => ({ ...toClass(""), model, left: "", right: "", metric: "", threshold: "" });

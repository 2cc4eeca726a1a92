// What needs no attention lies in parts, of which one is shown at a time.
import { choice, link } from "./address.js";
import { update } from "./dom.js";

const parts = [...document.querySelectorAll("[data-part]")];

export function showTabs() {
  const offered = parts.filter((part) => part.querySelector(".card:not([hidden])"));
  const chosen = offered.find((part) => part.dataset.part === choice().get("part")) ?? offered[0];
  update("tabs", offered.map((part) => link({ part: part.dataset.part }, part.ariaLabel, part === chosen)));
  for (const part of parts) part.classList.toggle("away", part !== chosen);
}

// Elements are built from text nodes only, so a class or model name can never become markup.

export const $ = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    // The page's policy forbids style attributes, but not the same thing set through the CSSOM.
    if (name === "style") element.style.cssText = value;
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/** Makes `live` hold what `wanted` does. Nodes stay where they can, so focus and selection hold. */
function patch(live, wanted) {
  const spare = new Map();
  for (const node of live.childNodes) (spare.get(keyOf(node)) ?? spare.set(keyOf(node), []).get(keyOf(node))).push(node);
  const nodes = [...wanted.childNodes].map((node) => mend(spare.get(keyOf(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving a node would take the focus from it, so the others move round it.
  const held = [document.activeElement, getSelection().anchorNode];
  const fixed = nodes.findIndex((node) => held.some((each) => node.contains(each)));
  let next = null;
  for (let at = nodes.length - 1; at >= 0; next = nodes[at--]) {
    if (at !== fixed && (nodes[at].parentNode !== live || nodes[at].nextSibling !== next)) live.insertBefore(nodes[at], next);
  }
}

function mend(live, wanted) {
  if (!live) return wanted;
  if (live.isEqualNode(wanted)) return live;
  if (live.nodeType === Node.TEXT_NODE) {
    live.data = wanted.data;
    return live;
  }
  for (const { name } of [...live.attributes]) if (!wanted.hasAttribute(name)) live.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (live.getAttribute(name) !== value) build(live, { [name]: value }, []);
  patch(live, wanted);
  return live;
}

export const update = (id, ...children) => patch($(id), html("div", {}, ...children));

/** Updates a part of the page, or hides its card if there is nothing to show. */
export function fill(id, ...children) {
  const shown = present(children).filter(Boolean);
  update(id, shown);
  $(id).closest(".card").hidden = !shown.length;
}

/** `options` are pairs of a value and its text. */
export function offer(id, options, chosen) {
  update(id, options.map(([value, text]) => html("option", { value, "data-key": value }, text)));
  if ($(id).value !== chosen) $(id).value = chosen;
}

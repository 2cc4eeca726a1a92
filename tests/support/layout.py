"""What a reader would find wrong with a rendered page."""

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True}
A4 = {"width": 718, "height": 1047}
"""In CSS pixels, inside margins of 10 mm."""

_FAULTS = """() => {
  const faults = [];
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push(`the page is ${root.scrollWidth} px wide`);
  for (const box of document.querySelectorAll(".scroll, td")) {
    const name = box.textContent.slice(0, 40);
    if (box.scrollWidth > box.clientWidth + 1) faults.push(`overflows: ${name}`);
  }
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const { index, 0: number } of texts.currentNode.data.matchAll(/\\d[\\d,.-]*\\d/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + number.length);
      const lines = new Set([...range.getClientRects()].map((each) => Math.round(each.top)));
      const inTable = texts.currentNode.parentElement.closest("table");
      if (lines.size > 1 && inTable) faults.push(`wraps: ${number}`);
    }
  }
  return faults;
}"""


def faults(page):
    return page.evaluate(_FAULTS)


def faults_in_print(page):
    page.set_viewport_size(A4)
    page.emulate_media(media="print")
    return faults(page)

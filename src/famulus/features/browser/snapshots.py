"""A page for the model: its accessibility tree with refs, or a picture."""

import json
import re
from contextlib import suppress

from playwright.async_api import Error, Page

_BRIEF = 4000
_MAX_LABELS = 150
_CONTROL = re.compile(
    r"\s*- '?(link|button|textbox|searchbox|combobox|listbox|checkbox|radio|switch|slider|spinbutton|tab|treeitem"
    r"|menuitem\w*)\b|.*\[cursor=pointer\]"
)
_LANDMARK = re.compile(r"\s*- '?(heading|alert\w*|dialog|status)\b")
_WRAPPER = re.compile(r"\s*- generic( \[active\])?( \[ref=\w+\])?:?")
_VALUES = "fields => fields.map(field => field.value.trim())"
_REF = re.compile(r"\[ref=(\w+)\]")
_BOX = re.compile(r"\[box=(-?\d+),(-?\d+),")
_DRAW = """labels => {
  const layer = document.createElement('famulus-labels');
  for (const [ref, x, y] of labels) {
    const label = layer.appendChild(document.createElement('span'));
    label.textContent = ref;
    label.style.cssText = `position:fixed;left:${x}px;top:${Math.max(y - 10, 0)}px;z-index:2147483647;
      pointer-events:none;background:#c00;color:#fff;font:bold 11px/12px sans-serif;padding:0 2px`;
  }
  document.documentElement.append(layer);
}"""


async def outline(page: Page, *, full: bool) -> str:
    """Unless `full`, a long page is reduced to its headings and controls."""
    tree = await page.aria_snapshot(mode="ai")
    for password in await _passwords(page):
        tree = f"{tree}\n".replace(f": {password}\n", ": (a password)\n").rstrip()
    lines = [line for line in tree.splitlines() if not _WRAPPER.fullmatch(line)]
    whole = "\n".join(map(_compact, lines))
    if full or len(whole) <= _BRIEF:
        return whole or "(The page is empty.)"
    kept = [_compact(line).strip() for line in lines if _CONTROL.match(line) or _LANDMARK.match(line)]
    return "\n".join([*kept, "(Headings and controls only. For the text too, use browser_snapshot with full.)"])


async def screenshot(page: Page, *, annotate: bool) -> bytes:
    if not annotate:
        return await page.screenshot(scale="css")
    lines = filter(_CONTROL.match, (await page.aria_snapshot(mode="ai", boxes=True)).splitlines())
    height = await page.evaluate("innerHeight")
    labels = [
        [ref[1], int(box[1]), int(box[2])]
        for line in lines
        if (ref := _REF.search(line)) and (box := _BOX.search(line)) and 0 <= int(box[2]) < height
    ]
    await page.evaluate(_DRAW, labels[:_MAX_LABELS])
    try:
        return await page.screenshot(scale="css")
    finally:
        with suppress(Error):
            await page.evaluate("document.querySelector('famulus-labels')?.remove()")


async def _passwords(page: Page) -> set[str]:
    """The tree shows what is in a password field, which the browser may have filled in. As it spells them."""
    values: list[str] = []
    for frame in page.frames:
        with suppress(Error):
            values += await frame.locator("input[type=password]").evaluate_all(_VALUES) if frame.url else []
    return {each for value in values if value for each in (value, json.dumps(value, ensure_ascii=False))}


def _compact(line: str) -> str:
    text = line.lstrip()
    return " " * min((len(line) - len(text)) // 2, 12) + text.replace(" [cursor=pointer]", "")

"""Whether a click or a key may do what cannot be taken back. A guess, from the control's words and its form."""

import re

from playwright.async_api import Locator, Page

from famulus.core.risk import Risk
from famulus.support.text import one_line

_CONSEQUENTIAL = re.compile(
    r"\b(buy|pay|purchase|donate|bid|transfer|withdraw|sell|subscribe|upgrade|delete|erase|remove|destroy|terminate"
    r"|deactivate|revoke|send|publish|post|tweet|reply|merge|deploy|confirm|reserve|permanently|undone"
    r"|(place|submit|complete)( \w+)? (order|payment|booking)|(order|book) now|empty (trash|bin)"
    r"|(cancel|close)( \w+)? (order|account|subscription|booking|plan|membership)"
    r"|kaufen|bezahlen|bestellen|löschen|senden|absenden|überweisen|acheter|payer|commander|supprimer|envoyer"
    r"|comprar|pagar|eliminar|borrar|excluir|enviar|acquista|paga|elimina|invia|купить|оплатить|удалить|отправить)\b"
    r"|购买|支付|删除|发送|提交订单|購入|削除|送信|결제|삭제",
    re.IGNORECASE,
)
_DESCRIBE = """(element, typing) => {
  let control = element.closest('button, a, input, textarea, label, [role=button], [role=link]') ?? element;
  const form = control.form ?? control.closest('form');
  const buttons = '[type=submit], [type=button], [type=image]';
  const field = control.isContentEditable || control.matches(`textarea, input:not(${buttons})`);
  const composing = field && typing && !control.matches('input, [role=combobox], [role=searchbox]');
  if (field) control = typing && form?.querySelector('[type=submit], [type=image], button:not([type])');
  if (!control || control === document.body) return ['', false, composing];
  const words = [control.getAttribute('aria-label'), control.innerText || control.value, control.title, control.alt,
                 control.querySelector('img')?.alt];
  const pays = control.matches('button, input[type=submit], input[type=image]')
    && !!form?.querySelector('[autocomplete*="cc-"], [name*=cardnumber i], [name*=card_number i]');
  return [[...new Set(words.filter(Boolean))].join(' ').slice(0, 300), pays, composing];
}"""
_PLAIN_LINK = """element => {
  const link = element.closest('a[href]');
  const leadsAway = link?.protocol?.startsWith('http') && !link.getAttribute('href').startsWith('#');
  return leadsAway && !link.matches('[onclick], [role=button], [data-method], [data-turbo-method]') ? link.href : '';
}"""
_ACTS_ON = """element => {
  const form = element.form ?? element.closest('form');
  return [location.href, new URL(form?.getAttribute('action') ?? location.href, document.baseURI).href];
}"""
_MOVING_KEYS = re.compile(r"(shift\+)?(tab|esc(ape)?|home|end|(page|arrow)?(up|down|left|right))", re.IGNORECASE)
_LONGEST_LABEL = 60
"""Anything longer is a headline or a paragraph, whose words say nothing about what a click does."""


def is_consequential(words: str) -> bool:
    return _CONSEQUENTIAL.search(words) is not None


def pastes(key: str) -> bool:
    *held, _ = keys = key.lower().split("+")
    if {"v", "keyv"} & set(keys):
        return any(name.startswith(("control", "meta")) for name in held)
    return bool({"insert", "numpad0"} & set(keys)) and any(name.startswith("shift") for name in held)


async def plain_link(element: Locator) -> str:
    """Where it leads, if it is one. Following it only reads."""
    return str(await element.evaluate(_PLAIN_LINK))


async def signed_in_sites(page: Page, element: Locator | None, key: str) -> list[str]:
    """The sites that would get their cookies with a click or a key."""
    if not element and _MOVING_KEYS.fullmatch(key):
        return []
    urls = [] if element else [page.url]
    for each in [element] if element else await _focused(page):
        urls += [] if await plain_link(each) else await each.evaluate(_ACTS_ON)
    return list(dict.fromkeys([url for url in urls if url.startswith("http") and await page.context.cookies(url)]))


async def sites_typed_into(page: Page, element: Locator | None) -> list[str]:
    """That of the element's frame, or of those with the focus. A frame may be another site's than its page."""
    sites = []
    for each in [element] if element else await _focused(page):
        frame = await (await each.element_handle()).owner_frame()
        while frame and frame.parent_frame and frame.url.startswith("about:"):
            frame = frame.parent_frame
        sites.append(frame.url if frame else "")
    return sites or [page.url]


async def _focused(page: Page) -> list[Locator]:
    found = (frame.locator(":focus:not(iframe)") for frame in page.frames)
    return [focused.last for focused in found if await focused.count()]


async def of_click(page: Page, element: Locator, declined: str) -> Risk:
    label, pays, _ = await element.evaluate(_DESCRIBE, False)
    return _risk(f"click {one_line(label)!r}", page, _reason(label, pays, declined))


async def of_key(page: Page, key: str, declined: str) -> Risk:
    last = key.lower().rpartition("+")[2]
    if not (last.endswith("enter") or last in ("space", " ", "\n", "\r")):
        return _risk(f"press {key}", page, _reason("", False, declined))
    label, pays, composing = "", False, False
    for focused in await _focused(page):
        label, pays, composing = await focused.evaluate(_DESCRIBE, last not in ("space", " "))
    reason = "Enter in a message box may send the message" if composing else _reason(label, pays, declined)
    return _risk(f"press {key} for {one_line(label)!r}" if label else f"press {key}", page, reason)


def _reason(label: str, pays: bool, declined: str) -> str:
    if declined:
        return f"the page asked {declined!r}, and would be answered with yes"
    if pays:
        return "it submits a form with a payment card"
    is_command = len(label) <= _LONGEST_LABEL and is_consequential(label)
    return "by its words, it may buy, send or delete something" if is_command else ""


def _risk(action: str, page: Page, reason: str) -> Risk:
    subject = f"{action} on {one_line(page.url, 200)}"
    if reason:
        return Risk("destructive", subject, reason, "whatever the site does", local=False)
    return Risk("write", subject, local=False)

// A conversation's thread.
import { update } from "./live.js";
import { morph } from "./morph.js";
import { $, kept, parse } from "./page.js";

const asides = kept(`asides ${location.pathname}`, () => []); // what slash commands answered, which is in no journal
export const toEnd = () => scrollTo(0, document.body.scrollHeight);

function add(html, after) {
  update(() => {
    const atEnd = innerHeight + scrollY > document.body.scrollHeight - 120;
    for (const piece of [...parse(html).body.children]) {
      const old = document.getElementById(piece.id);
      if (old) morph(old, piece);
      else if (after) after.after(piece);
      else $("#status").before(piece);
    }
    if (atEnd) toEnd();
  });
}

function addAside(html) {
  asides.set([...asides.get(), { html, after: $("#status").previousElementSibling?.id }].slice(-10));
  add(html);
}

export function start() {
  for (const { html, after } of asides.get()) add(html, document.getElementById(after));
  if (!location.hash) toEnd();
  addEventListener("famulus:shown", ({ detail }) => detail.html && addAside(detail.html));
  addEventListener("famulus:news", ({ detail }) => {
    if (detail.html) add(detail.html);
    if (detail.title) {
      $("h1").textContent = detail.title;
      document.title = `${detail.title} · Famulus`;
    }
  });
}

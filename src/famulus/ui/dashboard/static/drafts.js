// What was typed or ticked stays until its form has been sent: through updates, other actions and reloads.
import { $, all, idOf, kept, make, words } from "./page.js";

const drafts = kept("drafts", () => ({}));
const keyOf = (form) => `${location.pathname} ${idOf(form)}`;
const isTick = (field) => field.type === "checkbox" || field.type === "radio";
const isText = (field) => !isTick(field) && !field.options;
const nameOf = (field) => (isTick(field) ? `${field.name}=${field.value}` : field.name);
const valueOf = (field) => (isTick(field) ? field.checked : field.value);
const fieldsOf = (form) => all(":is(input, select, textarea)[name]:not([type=hidden], [type=file])", form);
const versionOf = (form) => form.querySelector("[name=seen]");
export const isEdited = (element) => element.hasAttribute?.("data-edited");
export const valuesOf = (form) => Object.fromEntries(fieldsOf(form).map((field) => [nameOf(field), valueOf(field)]));

function savedValueOf(field) {
  if (field.options) return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value;
  return isTick(field) ? field.defaultChecked : field.defaultValue;
}

function setValue(field, value) {
  if (valueOf(field) !== value) field[isTick(field) ? "checked" : "value"] = value;
}

// A password, or what may be one, stays in its field and is never stored.
export function remember(form) {
  const edited = fieldsOf(form).filter(isEdited);
  const stored = edited.filter((field) => !field.matches("[type=password], [data-secret]"));
  const { [keyOf(form)]: _, ...others } = drafts.get();
  const draft = {
    query: location.search,
    seen: isEdited(versionOf(form) ?? {}) ? versionOf(form).value : undefined,
    values: Object.fromEntries(stored.map((field) => [nameOf(field), valueOf(field)])),
    texts: stored.filter(isText).map((field) => field.name),
  };
  drafts.set(stored.length ? { ...others, [keyOf(form)]: draft } : others);
  offerToDiscard(form, edited);
}

// An edit belongs to the version that it began from, so that saving it cannot overwrite a later one unnoticed.
function edit({ target }) {
  const form = target.form;
  if (!form || !fieldsOf(form).includes(target)) return;
  target.toggleAttribute("data-edited", isTick(target) || valueOf(target) !== savedValueOf(target));
  versionOf(form)?.toggleAttribute("data-edited", fieldsOf(form).some(isEdited));
  remember(form);
}

export function unpinVersion(form) {
  versionOf(form)?.removeAttribute("data-edited");
  remember(form);
}

// Whatever was typed while the form was on its way is kept.
export function forget(form, sent = valuesOf(form)) {
  for (const field of fieldsOf(form)) {
    if (valueOf(field) === sent[nameOf(field)]) field.removeAttribute("data-edited");
  }
  unpinVersion(form);
}

function offerToDiscard(form, edited) {
  const offer = form.querySelector(".discard");
  if (!form.hasAttribute("data-post") || !edited.some((field) => isText(field) && savedValueOf(field))) return offer?.remove();
  if (offer) return;
  const button = discardButton(() => {
    form.reset();
    forget(form);
    dispatchEvent(new Event("famulus:acted"));
  });
  button.id = `discard-${idOf(form)}`;
  (form.querySelector(".actions") ?? form).append(button);
}

const discardButton = (onclick) => make("button", { type: "button", className: "quiet discard", textContent: words.discard, onclick });

// Fills the page's forms. Text whose form has gone, such as the edit of an entry that was removed, is shown by itself.
export function restore({ reveal = false } = {}) {
  const lost = [];
  for (const [key, draft] of Object.entries(drafts.get())) {
    const [path, id] = key.split(" ");
    if (path !== location.pathname) continue;
    const form = document.getElementById(id);
    if (form) fill(form, draft, reveal);
    else if (draft.query === location.search) lost.push(...draft.texts.map((name) => [key, draft.values[name]]));
  }
  showLost(lost.filter(([, text]) => text));
}

function fill(form, draft, reveal) {
  const fields = fieldsOf(form).filter((field) => nameOf(field) in draft.values);
  for (const field of fields) {
    setValue(field, draft.values[nameOf(field)]);
    field.setAttribute("data-edited", "");
    let fold = field;
    while (reveal && (fold = fold.parentElement.closest("details"))) fold.open = true;
  }
  if (draft.seen && versionOf(form)) Object.assign(versionOf(form), { value: draft.seen }).setAttribute("data-edited", "");
  offerToDiscard(form, fields);
}

function showLost(lost) {
  const texts = JSON.stringify(lost);
  if (($("#unsent")?.dataset.texts ?? "[]") === texts) return;
  $("#unsent")?.remove();
  if (!lost.length) return;
  const card = make("section", { id: "unsent", className: "card attention stack" });
  const boxes = lost.map(([, value]) => make("textarea", { value, readOnly: true, ariaLabel: words.unsent }));
  const discard = discardButton(() => {
    drafts.set(Object.fromEntries(Object.entries(drafts.get()).filter(([key]) => !lost.some(([gone]) => gone === key))));
    card.remove();
  });
  card.dataset.texts = texts;
  card.append(make("h2", { textContent: words.unsent }), ...boxes, discard);
  $("main").prepend(card);
}

export function start() {
  addEventListener("input", edit);
  addEventListener("submit", ({ target }) => target.hasAttribute("data-post") || forget(target));
  const typedEarly = all("form").flatMap(fieldsOf).filter((field) => valueOf(field) !== savedValueOf(field));
  restore({ reveal: true });
  for (const target of typedEarly) edit({ target });
}

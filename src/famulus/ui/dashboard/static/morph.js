// Makes a part of the page look like a new drawing of it. Nodes are changed in place, so they keep focus and scrolling.
import { isEdited } from "./drafts.js";
import { all, idOf } from "./page.js";

const SET_BY_SCRIPTS = ["aria-disabled", "data-sending"];
const toggled = new WeakSet();
const isTheReaders = (node) => isEdited(node) || node.matches("output, .loaded, #composer");
const isAddedByScripts = (node) => node?.matches?.("#unsent, .discard");
const idsIn = (node) => (idOf(node) ? [idOf(node)] : all("[id]", node).map(idOf));
const isAlike = (one, other) =>
  one.nodeName === other.nodeName && ["id", "name"].every((name) => one.getAttribute?.(name) === other.getAttribute?.(name));

addEventListener("click", ({ target }) => target.closest("summary") && toggled.add(target.closest("details")));

export function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return assign(old, "nodeValue", fresh.nodeValue);
  if (isTheReaders(old)) return;
  const { value, checked } = fresh; // before its options are taken from it
  morphAttributes(old, fresh);
  morphChildren(old, fresh);
  if (old.matches("input, select, textarea")) assign(old, "value", value);
  if (old.matches("input")) assign(old, "checked", checked);
}

// Setting even the same value would move the caret, or end a selection.
function assign(node, property, value) {
  if (node[property] !== value) node[property] = value;
}

// An update may open a fold that the reader has not touched, but never closes one.
function morphAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (SET_BY_SCRIPTS.includes(name) || (name === "open" && (value === null || toggled.has(old)))) continue;
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
}

// For each new child, the old one with its id, or with the same id somewhere inside it.
function twinsOf(old, fresh) {
  const byId = new Map([...old.children].flatMap((child) => idsIn(child).map((id) => [id, child])));
  const twins = new Map();
  for (const piece of fresh.children) {
    const twin = idsIn(piece).map((id) => byId.get(id)).find((child) => child && isAlike(child, piece));
    if (!twin) continue;
    twins.set(piece, twin);
    for (const id of idsIn(twin)) byId.delete(id);
  }
  return twins;
}

// A child without a twin takes the old node in its place, if that is alike and no other's twin.
function morphChildren(old, fresh) {
  const twins = twinsOf(old, fresh);
  const taken = new Set(twins.values());
  const left = [...old.childNodes].filter((node) => !isAddedByScripts(node));
  for (const piece of [...fresh.childNodes]) {
    const isFree = () => left.length && !taken.has(left[0]);
    while (twins.has(piece) && isFree()) old.removeChild(left.shift());
    const match = twins.get(piece) ?? (isFree() && isAlike(left[0], piece) ? left[0] : null);
    if (!match || match !== left[0]) old.insertBefore(match ?? piece, left[0] ?? null);
    if (!match) continue;
    left.splice(left.indexOf(match), 1);
    morph(match, piece);
  }
  for (const node of left) old.removeChild(node);
}

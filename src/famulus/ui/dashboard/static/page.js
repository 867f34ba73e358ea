// What the other scripts share.
export const $ = (selector) => document.querySelector(selector);
export const all = (selector, root = document) => [...root.querySelectorAll(selector)];
export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const idOf = (element) => element.getAttribute("id"); // a form's `id` may be a field of that name
export const words = $("#toast").dataset;

// The cookie is not enough: every request shows the key too.
export const ask = (url, { headers, ...options } = {}) =>
  fetch(url, { ...options, headers: { ...headers, "X-Famulus-Key": localStorage.key_for_changes ?? "" } });

// A value that outlasts a reload of this tab.
export const kept = (name, otherwise) => ({
  get: () => JSON.parse(sessionStorage[name] ?? "null") ?? otherwise(),
  set: (value) => (sessionStorage[name] = JSON.stringify(value)),
});

let hiding;
export function toast(text, bad = false, link = null) {
  clearTimeout(hiding);
  const code = (textContent) => make("code", { textContent });
  const parts = text ? text.split(/`([^`\n]+)`/).map((part, n) => (n % 2 ? code(part) : part)) : [];
  if (link) parts.push(" ", make("a", { className: "advice", href: link.path, textContent: link.label }));
  Object.assign($("#toast"), { className: bad ? "bad" : "" }).replaceChildren(...parts);
  if (text && !bad) hiding = setTimeout(() => toast(""), 4000 + 50 * text.length);
}
$("#toast").addEventListener("click", () => toast(""));

// Each form and button gets an id from what it does and to what, so that an update never turns one into another.
export function nameActions(root) {
  const taken = new Set();
  for (const element of all("form:not([id]), [data-post]:not([id])", root)) {
    const hidden = all("[type=hidden]:not([name=seen])", element.closest("form") ?? element).map((each) => each.value);
    const meaning = [element.getAttribute("data-post"), element.getAttribute("data-values"), ...hidden].join("\n");
    let id = `${element.localName}-${hash(meaning)}`;
    while (taken.has(id)) id += "-";
    taken.add(id);
    element.setAttribute("id", id);
  }
  return root;
}

function hash(text) {
  let value = 0n;
  for (const character of text) value = BigInt.asUintN(64, value * 1099511628211n + BigInt(character.codePointAt(0)));
  return value.toString(36);
}

export const parse = (html) => nameActions(new DOMParser().parseFromString(html, "text/html"));

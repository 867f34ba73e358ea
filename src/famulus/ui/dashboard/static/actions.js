// An action does what the person saw, once. Every form and button with `data-post` is sent from here.
import { forget, unpinVersion, valuesOf } from "./drafts.js";
import { all, ask, kept, toast, words } from "./page.js";

const CALM_MS = 750; // longer than the slowest double click
const NEAR_PIXELS = 24;
const ONE_CLICK = "button[data-post]:not(#stop)";
const lastClick = kept("click", () => ({ at: 0 }));
const carried = kept("carried", () => ({}));
const timers = new WeakMap();
const unanswered = new WeakMap();

function hold(button) {
  clearTimeout(timers.get(button));
  button.setAttribute("aria-disabled", "true");
  timers.set(button, setTimeout(release, CALM_MS, button));
}

const release = (button) => button.removeAttribute("aria-disabled");

// Changes the page. A button that this brings in or moves takes no click until it has been seen where it is.
export function steadily(change) {
  const before = new Map(all(ONE_CLICK).map((button) => [button, button.getBoundingClientRect()]));
  change();
  for (const button of all(ONE_CLICK)) {
    const [was, is] = [before.get(button), button.getBoundingClientRect()];
    if (!was || Math.hypot(was.x - is.x, was.y - is.y) > 4) hold(button);
  }
}

// The second half of a double click does nothing, whatever has come under the pointer, even on the next page.
function guard(event) {
  const { at, x, y } = lastClick.get();
  const now = Date.now() - (performance.now() - event.timeStamp); // when it was made, however late it is handled
  const isNear = event.detail && Math.hypot(event.clientX - x, event.clientY - y) < NEAR_PIXELS;
  const button = event.target.closest("[data-post] button, button[data-post]");
  if ((isNear && now - at < CALM_MS) || button?.hasAttribute("aria-disabled")) {
    event.preventDefault();
    event.stopPropagation();
  } else if (button) {
    hold(button);
    if (event.detail) lastClick.set({ at: now, x: event.clientX, y: event.clientY });
  }
}

// Whoever has typed something since is not double-clicking.
function typed({ target }) {
  lastClick.set({ at: 0 });
  if (target.form) all("button:not([data-post])", target.form).forEach(release);
}

// A request that got no answer may have been carried out. Sent again as it was, it has the same key.
function keyFor(element, form, { agreed_to: _, ...more }) {
  const files = [...(form?.querySelector("[type=file]")?.files ?? [])].map((file) => file.name);
  const values = JSON.stringify([form && valuesOf(form), files, more]);
  if (unanswered.get(element)?.values !== values) unanswered.set(element, { values, key: crypto.randomUUID() });
  return unanswered.get(element).key;
}

// A button sends its own values with its form's hidden ones, and nothing that was typed there.
function bodyOf(element, form, more) {
  const body = element === form ? new FormData(form) : new FormData();
  if (form && element !== form) all("[type=hidden]", form).forEach(({ name, value }) => body.set(name, value));
  for (const [name, value] of Object.entries({ ...JSON.parse(element.dataset.values ?? "{}"), ...more })) body.set(name, value);
  return element.getAttribute("enctype") ? body : new URLSearchParams(body);
}

export let lastAnswer = Promise.resolve({});

// `famulus:sending` lets another script add values, or call it off.
function send(element) {
  const values = {};
  if (element.hasAttribute("data-sending")) return;
  if (element.dataset.confirm && !confirm(element.dataset.confirm)) return;
  if (!element.dispatchEvent(new CustomEvent("famulus:sending", { detail: values, cancelable: true }))) return;
  lastAnswer = post(element, values);
}

async function post(element, values) {
  const form = element.closest("form");
  const sent = form && valuesOf(form);
  const headers = { "Idempotency-Key": keyFor(element, form, values), "X-Famulus-Page": "1" };
  const options = { method: "POST", headers, body: bodyOf(element, form, values) };
  element.setAttribute("data-sending", "");
  const response = await ask(element.dataset.post, options).catch(() => Response.error());
  const done = await response.json().catch(() => null);
  if (!done?.go) element.removeAttribute("data-sending");
  if (!done) {
    toast(words.offline, true);
    return {};
  }
  unanswered.delete(element);
  if (response.status === 409 && form) unpinVersion(form);
  if (done.question) {
    if (confirm(done.question)) return post(element, { ...values, agreed_to: done.version });
  } else if (done.error) toast(done.error, true, done.link);
  else succeeded(element, form, sent, done);
  if (!done.go) dispatchEvent(new Event("famulus:acted"));
  return done;
}

function succeeded(element, form, sent, done) {
  const output = element === form && form.querySelector("output");
  const isOffer = element.matches("output button");
  const waits = [];
  if (form && !done.unfinished && !isOffer && element.id !== "stop") forget(form, sent);
  element.dispatchEvent(new CustomEvent("famulus:done", { detail: { done, sent, waits } }));
  if (done.go) return Promise.all(waits).then(() => leave(done, () => location.assign(done.go)));
  if (isOffer) steadily(() => element.remove());
  if (output) steadily(() => (output.innerHTML = done.html ?? "")); // rendered and escaped by the server
  show(output && done.html ? {} : done);
  if (!done.unfinished && !done.html) element.closest("details.drawer, details.note")?.removeAttribute("open");
}

function show(done) {
  toast(done.message ?? "");
  dispatchEvent(new CustomEvent("famulus:shown", { detail: done }));
}

// The next page shows the answer.
export function leave(done, go) {
  carried.set(done);
  go();
}

export function start() {
  addEventListener("click", guard, { capture: true });
  addEventListener("input", typed);
  addEventListener("click", ({ target }) => target.closest("button[data-post]") && send(target.closest("button")));
  addEventListener("submit", (event) => {
    if (!event.target.hasAttribute("data-post")) return;
    event.preventDefault();
    send(event.target);
  });
  all(ONE_CLICK).forEach(hold);
}

export function showCarried() {
  show(carried.get());
  carried.set({});
}

// An action does what the person saw, once. htmx sends the forms, and every one of them passes through here.
import { forget, unpinVersion, valuesOf } from "./drafts.js";
import { all, kept, toast, words } from "./page.js";

const CALM_MS = 750; // longer than the slowest double click
const NEAR_PIXELS = 24;
const ONE_CLICK = "button[hx-post]:not(#stop)";
const lastClick = kept("click", () => ({ at: 0 }));
const carried = kept("carried", () => ({}));
const timers = new WeakMap();
const running = new WeakSet();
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
  const button = event.target.closest("[hx-post] button, button[hx-post]");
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
  if (target.form) all("button:not([hx-post])", target.form).forEach(release);
}

// A request that got no answer may have been carried out. Sent again as it was, it has the same key.
function keyFor(element, form) {
  const files = [...(form?.querySelector("[type=file]")?.files ?? [])].map((file) => file.name);
  const values = JSON.stringify([form && valuesOf(form), files]);
  if (unanswered.get(element)?.values !== values) unanswered.set(element, { values, key: crypto.randomUUID() });
  return unanswered.get(element).key;
}

function answerOf(xhr) {
  const isJson = xhr.getResponseHeader("Content-Type") === "application/json";
  return isJson ? JSON.parse(xhr.responseText) : null;
}

export let lastAnswer = Promise.resolve({});

function sending({ target, detail: { xhr, requestConfig } }) {
  if (requestConfig.verb === "get") return;
  const form = target.closest("form");
  const sent = form && valuesOf(form);
  running.add(target);
  lastAnswer = new Promise((resolve) => {
    xhr.addEventListener("loadend", () => {
      const done = answerOf(xhr);
      if (done) unanswered.delete(target);
      if (!done?.go) running.delete(target);
      resolve(done ?? {});
      if (xhr.status === 409 && form) unpinVersion(form);
      if (done?.question) return askThenSend(target, done);
      if (done && !done.error) succeeded(target, form, sent, done);
      else toast(done?.error ?? words.offline, true);
      if (done && !done.go) dispatchEvent(new Event("famulus:acted"));
    });
  });
}

let agreed;
function askThenSend(element, { question, version }) {
  if (!confirm(question)) return;
  agreed = { element, version };
  release(element);
  lastClick.set({ at: 0 });
  htmx.trigger(element, element.matches("form") ? "submit" : "click");
}

function succeeded(element, form, sent, done) {
  const output = element === form && form.querySelector("output");
  const waits = [];
  if (form && !done.unfinished && element.id !== "stop") forget(form, sent);
  element.dispatchEvent(new CustomEvent("famulus:done", { detail: { done, sent, waits } }));
  if (done.go) return Promise.all(waits).then(() => leave(done, () => location.assign(done.go)));
  if (output) output.innerHTML = done.html ?? ""; // rendered and escaped by the server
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
  addEventListener("htmx:confirm", (event) => running.has(event.target) && event.preventDefault());
  addEventListener("htmx:configRequest", ({ target, detail }) => {
    detail.headers["X-Famulus-Key"] = localStorage.key_for_changes ?? "";
    detail.headers["Idempotency-Key"] = keyFor(target, target.closest("form"));
    if (agreed?.element === target) detail.parameters.agreed_to = agreed.version;
    agreed = undefined;
  });
  addEventListener("htmx:beforeSend", sending);
  all(ONE_CLICK).forEach(hold);
}

export function showCarried() {
  show(carried.get());
  carried.set({});
}

// htmx sends the forms. This shows their answers, and keeps the page live.
const $ = (selector) => document.querySelector(selector);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const signed = () => ({ "X-Famulus-Key": localStorage.key_for_changes ?? "" });
const composer = $("#composer");
const touch = matchMedia("(pointer: coarse)").matches;

let hiding;
function toast(text, bad = false) {
  clearTimeout(hiding);
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  const parts = text ? text.split(/`([^`\n]+)`/).map((part, n) => (n % 2 ? code(part) : part)) : [];
  Object.assign($("#toast"), { className: bad ? "bad" : "" }).replaceChildren(...parts);
  if (!bad) hiding = setTimeout(() => toast("", true), 4000 + 50 * text.length);
}
$("#toast").addEventListener("click", () => toast("", true));

// Replace an element, keeping what the reader has opened, typed and focused in it.
function replace(old, fresh) {
  const twin = (element) => (element === old ? fresh : element?.id && fresh.querySelector(`#${CSS.escape(element.id)}`));
  const focused = old.contains(document.activeElement) && document.activeElement;
  for (const element of [old, ...old.querySelectorAll("[id]")].filter(twin)) {
    if (element.open) twin(element).open = true;
    if (element.dataset.typed) {
      Object.assign(twin(element), { value: element.value, checked: element.checked }).dataset.typed = "yes";
    }
  }
  old.replaceWith(fresh);
  htmx.process(fresh);
  if (focused) (twin(focused) || (!touch && composer?.elements.text) || $("#main")).focus({ preventScroll: true });
}
addEventListener("input", (event) => (event.target.dataset.typed = "yes"));

let latest = 0;
let lastContent = $("#main")?.outerHTML;
async function refresh({ always = false } = {}) {
  const mine = ++latest;
  const response = await fetch(location.href, { headers: signed() }).catch(() => Response.error());
  const fresh = parse(await response.text()).querySelector("#main");
  if (mine !== latest) return;
  if ([401, 403, 404].includes(response.status)) return location.reload();
  if (!fresh || composer || (!always && fresh.outerHTML === lastContent)) return;
  const typing = !always && $("#main [data-typed]:focus");
  if (typing) return typing.addEventListener("blur", () => setTimeout(refresh, 500), { once: true });
  lastContent = fresh.outerHTML;
  replace($("#main"), fresh);
}

const toEnd = () => scrollTo(0, document.body.scrollHeight);
function addToThread(html) {
  const atEnd = innerHeight + scrollY > document.body.scrollHeight - 120;
  for (const piece of [...parse(html).body.children]) {
    const old = document.getElementById(piece.id);
    if (old) replace(old, piece);
    else {
      $("#status").before(piece);
      htmx.process(piece);
    }
  }
  if (atEnd) toEnd();
}

// A hidden tab lets go of its stream, since a browser allows only six connections to a host.
let stream;
let failures = 0;
function listen() {
  stream?.close();
  const address = $("#main")?.dataset.live;
  if (!address || document.hidden) return;
  const url = new URL(address, location.href);
  url.searchParams.set("ticket", document.body.dataset.ticket);
  stream = new EventSource(url);
  stream.onmessage = ({ data }) => {
    const news = JSON.parse(data);
    if (news.reload) {
      stream.close();
      sending.then((done) => carry(done, () => location.reload()));
    } else if (news.html) addToThread(news.html);
    else refresh();
  };
  stream.onopen = () => {
    if (failures > 1) toast("", true);
    failures = 0;
  };
  stream.onerror = ({ target }) => {
    if (failures++) toast($("#toast").dataset.offline, true);
    if (target.readyState !== EventSource.CLOSED) return;
    refresh(); // it may be that the visit has ended
    setTimeout(listen, 5000);
  };
}
document.addEventListener("visibilitychange", listen);

let sending = Promise.resolve({}); // the answer to the latest request, such as the /undo that causes a reload
let messageKey; // the same for a second try, so that a message is taken once
addEventListener("htmx:confirm", (event) => event.target.matches(".htmx-request") && event.preventDefault());
addEventListener("htmx:configRequest", ({ target, detail }) => {
  Object.assign(detail.headers, signed());
  if (target === composer) detail.parameters.key = messageKey ??= crypto.randomUUID();
});
addEventListener("htmx:beforeSend", ({ target, detail: { xhr, requestConfig } }) => {
  const typed = composer?.elements.text.value;
  let answered;
  sending = new Promise((resolve) => (answered = resolve));
  xhr.addEventListener("loadend", () => {
    if (xhr.status === 200 && requestConfig.verb === "get") return answered({});
    const isJson = xhr.getResponseHeader("Content-Type") === "application/json";
    const done = isJson ? JSON.parse(xhr.responseText) : { error: $("#toast").dataset.offline };
    answered(done);
    if (done.error) return toast(done.error, true);
    if (target === composer) sent(typed);
    else for (const field of target.closest("form")?.elements ?? []) delete field.dataset.typed;
    const output = target.closest("form")?.querySelector("output");
    if (output) return (output.innerHTML = done.html ?? ""); // rendered and escaped by the server
    if (done.go) return carry(done, () => location.assign(done.go));
    show(done);
    target.closest("details.drawer")?.removeAttribute("open");
    if (!composer) refresh({ always: true });
  });
});

function carry(done, leave) {
  sessionStorage.carried = JSON.stringify(done);
  leave();
}

function show(done) {
  toast(done.message ?? "");
  if (done.html && $("#thread")) addToThread(done.html);
}

function sent(typed) {
  const { text, files } = composer.elements;
  text.value = text.value.startsWith(typed) ? text.value.slice(typed.length) : text.value;
  files.value = "";
  messageKey = undefined;
  composer.dispatchEvent(new Event("input"));
  toEnd();
}

if (composer) {
  const { text, files, session } = composer.elements;
  const draft = `draft ${session.value}`;
  const attach = (event, given) => {
    if (!given.length) return;
    event.preventDefault();
    const all = new DataTransfer();
    for (const file of [...files.files, ...given]) all.items.add(file);
    files.files = all.files;
    composer.dispatchEvent(new Event("input"));
  };
  text.value ||= sessionStorage[draft] ?? "";
  composer.addEventListener("input", () => {
    messageKey = undefined;
    sessionStorage[draft] = text.value;
    $("#chosen").textContent = [...files.files].map((file) => file.name).join(", ");
    text.style.height = "auto";
    text.style.height = `${text.scrollHeight}px`;
  });
  text.addEventListener("keydown", (event) => {
    // An input method's Enter only picks a word, and a phone has no Shift for a new line.
    const composing = event.isComposing || event.keyCode === 229;
    if (event.key !== "Enter" || event.shiftKey || composing || touch) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  $("#chosen").addEventListener("click", () => {
    files.value = "";
    composer.dispatchEvent(new Event("input"));
  });
  text.addEventListener("paste", (event) => attach(event, event.clipboardData.files));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => attach(event, event.dataTransfer.files));
  if ($("#thread") && !location.hash) toEnd();
}

addEventListener("change", ({ target }) => {
  if (!target.dataset.cookie) return;
  document.cookie = `${target.dataset.cookie}=${target.value}; path=/; max-age=31536000; samesite=lax`;
  location.reload();
});

if ($("[data-key]")) {
  localStorage.key_for_changes = $("[data-key]").dataset.key;
  location.replace("/");
} else if ($("#main") && !localStorage.key_for_changes) {
  location.replace("/sign-in");
} else {
  if (sessionStorage.carried) show(JSON.parse(sessionStorage.carried));
  delete sessionStorage.carried;
  navigator.serviceWorker?.register("/worker.js");
  listen();
}

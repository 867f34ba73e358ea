// What is shown is true. The server sends what has changed, or else a sign of life, and silence is shown too.
import { lastAnswer, leave, steadily } from "./actions.js";
import { restore } from "./drafts.js";
import { morph } from "./morph.js";
import { $, all, ask, parse, words } from "./page.js";

const SILENCE_MS = 4000;

// Every change of the page goes through here.
export function update(change) {
  const focused = document.activeElement;
  const hadFocus = $("main").contains(focused);
  steadily(() => {
    change();
    restore();
  });
  if (hadFocus && document.activeElement === document.body) {
    const typing = matchMedia("(pointer: fine)").matches && $("#composer textarea");
    const moved = focused.getClientRects().length && focused; // moving a node takes its focus
    (moved || typing || $("main")).focus({ preventScroll: true });
  }
}

async function take(news) {
  if (news.reload) {
    stop();
    const done = await lastAnswer; // that of the /undo, say, which caused this
    return done.go || leave(done, () => location.reload());
  }
  if ("waiting" in news) for (const count of all(".count")) count.textContent = news.waiting || "";
  if (news.page) update(() => morph($("#main"), parse(news.page).querySelector("#main")));
  dispatchEvent(new CustomEvent("famulus:news", { detail: news }));
}

let stream;
let watchdog;

function expectNews() {
  clearTimeout(watchdog);
  watchdog = setTimeout(async () => {
    document.documentElement.classList.add("offline");
    if (stream.readyState === EventSource.CLOSED) await reloadIfRefused();
    if (stream.readyState === EventSource.CONNECTING) expectNews(); // a busy server is left to answer
    else listen();
  }, SILENCE_MS);
}

async function reloadIfRefused() {
  const response = await ask(location.href).catch(() => Response.error());
  if ([401, 403, 404].includes(response.status)) location.reload();
}

function stop() {
  stream?.close();
  clearTimeout(watchdog);
}

// A hidden tab lets go of its stream, since a browser allows only six connections to a host.
function listen() {
  stop();
  if (!$("#main") || document.hidden) return;
  const url = new URL($("#main").dataset.live, location.href); // unless it names another, a page's stream has its address
  url.searchParams.set("ticket", document.body.dataset.ticket);
  stream = new EventSource(url);
  stream.onmessage = ({ data }) => {
    document.documentElement.classList.remove("offline");
    expectNews();
    take(JSON.parse(data));
  };
  expectNews();
}

// Some folds, such as long diffs, are only fetched when they are opened.
async function loadFold({ target: fold }) {
  if (!fold.open || !fold.dataset.load) return;
  const response = await ask(fold.dataset.load).catch(() => Response.error());
  const content = fold.querySelector(".loaded");
  if (response.ok) content.innerHTML = await response.text(); // rendered and escaped by the server
  else content.textContent = (await response.json().catch(() => null))?.error ?? words.offline;
}

function openNamedFold() {
  const named = document.getElementById(location.hash.slice(1));
  if (named?.matches("details")) named.open = true;
}

export function start() {
  openNamedFold();
  addEventListener("hashchange", openNamedFold);
  addEventListener("toggle", loadFold, { capture: true });
  document.addEventListener("visibilitychange", listen);
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  addEventListener("famulus:acted", $("#composer") ? () => restore() : listen); // a new stream begins with the page as it is now
  listen();
}

// Every page keeps three rules, and each has one script: actions.js, drafts.js and live.js.
import * as actions from "./actions.js";
import * as composer from "./composer.js";
import * as drafts from "./drafts.js";
import * as live from "./live.js";
import { $, nameActions } from "./page.js";
import * as thread from "./thread.js";

function setCookie(name, value) {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
}

setCookie("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
addEventListener("change", ({ target }) => {
  if (!target.dataset.cookie) return;
  setCookie(target.dataset.cookie, target.value);
  location.reload();
});

// Nothing that was typed or attached is left for whoever signs in next.
$("#sign-out")?.addEventListener("famulus:done", () => {
  sessionStorage.clear();
  indexedDB.deleteDatabase("attachments");
});

if ($("[data-key]")) {
  localStorage.key_for_changes = $("[data-key]").dataset.key;
  location.replace(sessionStorage.wanted ?? "/");
  delete sessionStorage.wanted;
} else {
  if ($("[action='/sign-in']") && !/^\/(oidc|sign-in)/.test(location.pathname)) sessionStorage.wanted = location.href;
  const path = $("#main")?.dataset.path;
  if (path && path !== decodeURIComponent(location.pathname)) history.replaceState(null, "", path); // it was redirected
  navigator.serviceWorker?.register("/worker.js");
  nameActions(document);
  drafts.start();
  if ($("#thread")) thread.start();
  if ($("#composer")) composer.start();
  actions.start();
  actions.showCarried();
  live.start();
}

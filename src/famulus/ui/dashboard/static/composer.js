// The message box and its attachments.
import { remember } from "./drafts.js";
import { $, all, kept, make, words } from "./page.js";
import { toEnd } from "./thread.js";

const composer = $("#composer");
const { text, files } = composer?.elements ?? {};
const messageKey = kept(`message ${location.pathname}`, () => ""); // the same for a second try, even after a reload
let questionSeen;
let attached = [];
let sentFiles = [];

// Files are too large for the storage that drafts use.
function withStore(use) {
  return new Promise((resolve) => {
    const opening = indexedDB.open("attachments");
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onerror = () => resolve();
    opening.onsuccess = () => {
      const work = opening.result.transaction("files", "readwrite");
      const request = use(work.objectStore("files"));
      work.oncomplete = work.onabort = () => resolve(request.result);
      opening.result.close();
    };
  });
}

function attach(list, path = location.pathname) {
  const chosen = new DataTransfer();
  for (const file of list) chosen.items.add(file);
  attached = list;
  files.files = chosen.files;
  $("#chosen").replaceChildren(...list.map(chip));
  return withStore((store) => (list.length ? store.put(list, path) : store.delete(path)));
}

// As copies, since Firefox cannot upload a file that is still read from the store.
async function restoreFiles() {
  const stored = await withStore((store) => store.get(location.pathname));
  const copy = async (file) => new File([await file.arrayBuffer()], file.name, { type: file.type });
  if (stored) attach([...(await Promise.all(stored.map(copy))), ...attached]);
}

function chip(file) {
  const onclick = () => {
    attach(attached.filter((other) => other !== file));
    edited();
  };
  return make("button", { type: "button", textContent: file.name, title: words.remove, onclick });
}

function addFiles(event, given) {
  if (!given.length) return;
  event.preventDefault();
  attach([...new Set([...attached, ...given])]);
  edited();
}

function fit() {
  text.style.height = "auto";
  text.style.height = `${text.scrollHeight}px`;
}

function edited() {
  messageKey.set("");
  fit();
}

// Words answer only the question that was there when they were begun.
function noteQuestion() {
  questionSeen = all("[data-question]").at(-1)?.dataset.question ?? "none";
}

function sendOnEnter(event) {
  // An input method's Enter only picks a word, and a phone has no Shift for a new line.
  const composing = event.isComposing || event.keyCode === 229;
  if (event.key !== "Enter" || event.shiftKey || composing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  composer.requestSubmit();
}

function sending(event) {
  if (!text.value.trim() && !attached.length) return event.preventDefault();
  if (!messageKey.get()) messageKey.set(crypto.randomUUID());
  Object.assign(event.detail, { key: messageKey.get(), question: questionSeen });
  sentFiles = attached;
  noteQuestion();
}

function sent({ detail: { done, sent, waits } }) {
  if (text.value.startsWith(sent.text)) text.value = text.value.slice(sent.text.length);
  text.toggleAttribute("data-edited", text.value !== "");
  remember(composer);
  const left = attached.filter((file) => done.files_left || !sentFiles.includes(file));
  waits.push(attach([]), attach(left, done.go));
  edited();
  toEnd();
}

export function start() {
  const isAllSelected = () => text.selectionEnd - text.selectionStart === text.value.length;
  $("#stop")?.addEventListener("famulus:sending", ({ detail }) => (detail.turn = $("#status").dataset.turn));
  composer.addEventListener("famulus:sending", sending);
  composer.addEventListener("famulus:done", sent);
  text.addEventListener("beforeinput", () => isAllSelected() && noteQuestion());
  text.addEventListener("input", edited);
  text.addEventListener("keydown", sendOnEnter);
  text.addEventListener("paste", (event) => addFiles(event, event.clipboardData.files));
  files.addEventListener("change", (event) => addFiles(event, files.files));
  files.addEventListener("change", () => files.files.length || attach(attached)); // cancelling the dialog empties it
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => addFiles(event, event.dataTransfer.files));
  restoreFiles();
  noteQuestion();
  fit();
}

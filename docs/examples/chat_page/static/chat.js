// The page's state. The server has the truth, and the open chat's id is in the URL.
//
// Every two seconds the page asks for the list of chats. If the open one has changed, it loads its messages, and if
// a run is live, it follows that. So a reload, a second tab and a broken connection all recover in the same way.

import * as api from "./api.js";
import { apply, draw, element } from "./messages.js";

const MAX_CHARACTERS = 20_000;
const MAX_FILE_BYTES = 10_000_000;
const POLL_MS = 2_000;

const $ = (id) => document.getElementById(id);
const [log, scroller, input] = [$("log"), $("scroller"), $("text")];

let chat; // the open chat; see openChat
let chats = [];
let files = []; // attached to the draft
let unconfirmed = null; // the message that was last sent, until we know that the server has it
let wakePoller = () => {};

const newId = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (n) => n.toString(36)).join("");
const linkTo = (id) => `?chat=${encodeURIComponent(id)}`;
const tell = (text) => ($("notice").textContent = text);

// Drawing

function keepingTheEndInView(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

function drawMessage(message) {
  const canAct = !chat.request && message === chat.messages.at(-1);
  return draw(message, canAct ? { decide, retry } : undefined);
}

function drawChat() {
  keepingTheEndInView(() => {
    log.replaceChildren(...chat.messages.map(drawMessage));
    log.ariaBusy = chat.streaming;
    $("welcome").hidden = !chat.loaded || chat.messages.length > 0;
    $("stop").hidden = !chat.streaming;
    $("send").disabled = !chat.loaded || chat.request !== null;
  });
}

function drawList() {
  const rows = chats.map(({ id, title, live }) => {
    const name = title || "Untitled";
    const link = element("a", { href: linkTo(id), className: live ? "live" : "", title: name }, name);
    if (id === chat.id) link.ariaCurrent = "page";
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      goTo(id);
    };
    return element("div", {}, link, element("button", { ariaLabel: `Delete ${name}`, onclick: () => remove(id, name) }, "×"));
  });
  // Drawing the same list again would take the focus from someone who moves through it by keyboard.
  const list = element("nav", {}, ...rows);
  if (list.innerHTML !== $("chats").innerHTML) $("chats").replaceChildren(...rows);
}

function drawFiles() {
  const chips = files.map((file) => {
    const onclick = () => ((files = files.filter((each) => each !== file)), drawFiles());
    const button = element("button", { type: "button", ariaLabel: `Remove ${file.filename}`, onclick }, "×");
    return element("span", { className: "file" }, file.filename, button);
  });
  $("attached").replaceChildren(...chips);
}

// Following the server

function openChat(id, isNew) {
  if (chat?.streaming) chat.request.abort(); // The run goes on without us.
  chat = {
    id,
    messages: [],
    loaded: isNew,
    version: undefined, // its `updated` in the list when the messages were loaded; null to load them again
    request: null, // the AbortController of a POST or a stream, while there is one
    streaming: false,
    requests: 0, // how many there have been, to notice one that overtook a load
  };
  $("menu").ariaExpanded = false;
  tell("");
  drawChat();
  drawList();
  wakePoller();
  input.focus();
}

function goTo(id = null) {
  const opened = id ?? newId();
  history.pushState(null, "", linkTo(opened));
  openChat(opened, id === null);
}

function openFromUrl() {
  const id = new URLSearchParams(location.search).get("chat");
  if (id) return openChat(id, false);
  openChat(newId(), true);
  history.replaceState(null, "", linkTo(chat.id));
}

async function catchUp() {
  const mine = chat;
  const { requests } = mine;
  const isIdle = () => mine === chat && !mine.request && mine.requests === requests;
  chats = await api.listChats();
  drawList();
  const listed = chats.find(({ id }) => id === mine.id);
  if (!isIdle() || (mine.loaded && mine.version === listed?.updated && !listed?.live)) return;
  const messages = await api.messages(mine.id);
  if (!isIdle()) return;
  Object.assign(mine, { messages, loaded: true, version: listed?.updated });
  if (messages.some(({ id }) => id === unconfirmed?.id)) clearDraft();
  drawChat();
  if (listed?.live) run((controller) => api.stream(mine.id, controller), { replay: true }).catch(() => {});
}

async function poll() {
  for (;;) {
    const woken = new Promise((resolve) => (wakePoller = resolve));
    try {
      if (!document.hidden || !chat.loaded) await catchUp();
      $("connection").textContent = "";
    } catch (error) {
      $("connection").textContent = `${error.message} Trying again…`;
    }
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, POLL_MS))]);
  }
}

// Makes a request, and shows the run that it answers with. It throws only if the request wasn't accepted.
async function run(ask, { replay = false, onAccepted = () => {} }) {
  const mine = chat;
  const controller = (mine.request = new AbortController());
  let ended = false;
  mine.requests += 1;
  drawChat();
  try {
    const response = await ask(controller);
    onAccepted(mine);
    if (mine !== chat) return;
    mine.streaming = true;
    drawChat();
    if (!replay) wakePoller(); // for the list
    ended = await show(mine, api.chunks(response, controller), replay).catch(() => false);
  } finally {
    controller.abort();
    Object.assign(mine, { request: null, streaming: false, version: null });
    if (mine === chat) drawChat();
    if (ended) wakePoller();
  }
}

// Tells whether the run ended.
async function show(mine, chunks, replay) {
  let answer;
  for await (const chunk of chunks) {
    if (mine !== chat) break;
    if (chunk.type === "start") {
      answer = mine.messages.at(-1);
      if (answer?.id !== chunk.messageId) {
        if (answer?.role !== "user") break; // Our messages are from before this run's prompt was stored.
        mine.messages.push((answer = { id: chunk.messageId, role: "assistant", parts: [] }));
      }
      answer.metadata = undefined;
      if (replay) answer.parts = [];
      drawChat();
    } else if (["finish", "abort", "error"].includes(chunk.type)) {
      return true;
    } else {
      keepingTheEndInView(() => apply(answer, chunk) && log.lastChild.replaceWith(drawMessage(answer)));
    }
  }
  return false;
}

// What the user does

function act(body, onAccepted, failure = "") {
  const { id } = chat;
  tell("");
  return run((controller) => api.post(id, body, controller), { onAccepted })
    .catch((error) => tell(`${failure}${error.message}`));
}

function tooLong() {
  const { length } = input.value;
  if (length <= MAX_CHARACTERS) return "";
  return `This message has ${length.toLocaleString("en")} characters, and the limit is ${MAX_CHARACTERS.toLocaleString("en")}. Shorten it, or attach it as a file.`;
}

// The draft stays in the input until the server has it.
function send() {
  const text = input.value.trim();
  if (!text && !files.length) return;
  if (tooLong()) return tell(tooLong());
  if (chat.streaming) return tell("Wait for this reply, or stop it.");
  if (!chat.loaded) return tell("This chat hasn't loaded yet.");
  if (chat.request) return;
  // Sent again with the same id, a message runs once, even if the first try did arrive.
  const again = unconfirmed?.chat === chat.id && unconfirmed.draft === input.value && unconfirmed.files === files;
  const sent = (unconfirmed = { id: again ? unconfirmed.id : newId(), chat: chat.id, draft: input.value, files });
  const message = { id: sent.id, role: "user", parts: [...files, { type: "text", text }] };
  const onAccepted = (mine) => {
    if (unconfirmed === sent) clearDraft();
    mine.messages.push(message);
    scroller.scrollTop = scroller.scrollHeight;
  };
  act({ message }, onAccepted, "Your message wasn't sent. ");
}

// Removes what was sent, and keeps what was typed or attached since.
function clearDraft() {
  if (input.value.startsWith(unconfirmed.draft)) input.value = input.value.slice(unconfirmed.draft.length);
  files = files.filter((file) => !unconfirmed.files.includes(file));
  unconfirmed = null;
  tell("");
  drawFiles();
}

function decide(part, approved) {
  const { type, toolCallId, approval } = part;
  const parts = [{ type, toolCallId, state: "approval-responded", approval: { id: approval.id, approved } }];
  act({ message: { role: "assistant", parts } }, () => (part.state = approved ? "input-available" : "output-denied"));
}

function retry() {
  act({ trigger: "regenerate-message" }, (mine) => mine.messages.pop());
}

async function remove(id, name) {
  if (!confirm(`Delete "${name}"?`)) return;
  try {
    await api.remove(id);
    id === chat.id ? goTo() : wakePoller();
  } catch (error) {
    tell(`The chat wasn't deleted. ${error.message}`);
  }
}

async function attach(file) {
  if (!file.size) return tell(`${file.name} is empty.`);
  if (files.reduce((sum, { size }) => sum + size, file.size) > MAX_FILE_BYTES) {
    return tell(`${file.name} wasn't attached: a message may have ${MAX_FILE_BYTES / 1e6} MB of files.`);
  }
  const reader = new FileReader();
  await new Promise((onloadend) => Object.assign(reader, { onloadend }).readAsDataURL(file));
  if (reader.error) return tell(`${file.name} couldn't be read.`);
  files = [...files, { type: "file", mediaType: file.type, filename: file.name, url: reader.result, size: file.size }];
  drawFiles();
}

$("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  send();
  input.focus();
});
input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
});
input.addEventListener("input", () => tell(tooLong()));
// Stop is never where Send is, so the second click of a double click can't land on the other.
$("stop").addEventListener("click", () => {
  api.stop(chat.id).catch((error) => tell(`The reply wasn't stopped. ${error.message}`));
  input.focus();
});
$("attach").addEventListener("click", () => $("files").click());
$("files").addEventListener("change", async ({ target }) => {
  const chosen = [...target.files];
  target.value = "";
  tell("");
  for (const file of chosen) await attach(file);
});
$("suggestions").addEventListener("click", ({ target }) => {
  if (target.localName !== "button") return;
  if (input.value.trim() && input.value !== target.textContent) return tell("Send or clear your draft first.");
  input.value = target.textContent;
  send();
});
$("new").addEventListener("click", () => goTo());
$("menu").addEventListener("click", ({ target }) => (target.ariaExpanded = target.ariaExpanded !== "true"));
addEventListener("popstate", openFromUrl);
addEventListener("online", () => wakePoller());
document.addEventListener("visibilitychange", () => wakePoller());

openFromUrl();
poll();

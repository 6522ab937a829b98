const [log, composer, input, sendButton, stopButton, newButton] =
  ["log", "composer", "text", "send", "stop", "new"].map((id) => document.getElementById(id));

const NOTES = { aborted: "Stopped", length: "Cut by the token limit", error: "The reply failed" };

let streaming = null; // the AbortController of the reply, while there is one

// The relay sends each event as one "data:" line. EventSource can't POST, and would ask again after the end.
async function* readEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}

// Text only ever goes into text nodes, so whatever a model writes can't become HTML.
function addMessage(role, text, note) {
  const bubble = log.appendChild(document.createElement("p"));
  bubble.className = role;
  bubble.textContent = text;
  if (note) bubble.dataset.note = note;
  log.scrollTop = log.scrollHeight;
  return bubble;
}

function followingTheEnd(change) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

function setStreaming(controller) {
  streaming = controller;
  sendButton.hidden = newButton.disabled = controller !== null;
  stopButton.hidden = controller === null;
  log.ariaBusy = controller !== null;
}

async function send(text) {
  addMessage("user", text);
  const bubble = addMessage("assistant", "");
  let note = "The connection was lost";
  setStreaming(new AbortController());
  try {
    const response = await fetch("messages", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ text }),
      signal: streaming.signal,
    });
    if (!response.ok) {
      note = response.status === 404 ? "This chat has expired; start a new one" : `Refused (HTTP ${response.status})`;
      input.value ||= text;
      return;
    }
    for await (const event of readEvents(response)) {
      if (event.type === "text_delta") followingTheEnd(() => bubble.append(event.delta));
      if (event.type === "done" || event.type === "error") note = NOTES[event.reason];
      if (event.error?.failure) note += ` (${event.error.failure.kind.replaceAll("_", " ")})`;
    }
  } catch {
    if (streaming.signal.aborted) note = NOTES.aborted;
  } finally {
    if (note) followingTheEnd(() => (bubble.dataset.note = note));
    setStreaming(null);
    input.focus();
  }
}

async function startConversation() {
  await fetch("conversation", { method: "POST" });
  log.replaceChildren();
  input.focus();
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  const text = input.value.trim();
  if (!text || streaming || sendButton.disabled) return;
  input.value = "";
  send(text);
});
input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});
// Closing the connection is all that it takes: the server aborts the model's request, and keeps the text so far.
stopButton.addEventListener("click", () => streaming?.abort());
newButton.addEventListener("click", startConversation);

const history = await fetch("messages");
if (history.ok) for (const each of await history.json()) addMessage(each.role, each.text, NOTES[each.stopReason]);
else await startConversation();
sendButton.disabled = false;

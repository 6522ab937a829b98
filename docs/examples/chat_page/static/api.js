// The routes of ChatApp. Every request has a time limit, so that a frozen server is an error and not a dead page.

const ANSWER_MS = 8_000;
const UPLOAD_BYTES_PER_MS = 50;
const SILENCE_MS = 35_000; // The server sends a comment every 15 seconds.

const REFUSALS = {
  401: "Your visit has expired. Reload the page.",
  409: "This chat was changed in another tab. Wait for its reply, and try again.",
  413: "That is too large to send. Remove a file, or shorten the text.",
  503: "The server can't reach its database. Try again in a moment.",
};

// Gives the response once its headers have come. Its errors are sentences for the user.
async function request(method, path, body, controller = new AbortController()) {
  const json = body && JSON.stringify(body);
  const timer = setTimeout(() => controller.abort(), ANSWER_MS + (json?.length ?? 0) / UPLOAD_BYTES_PER_MS);
  const headers = body && { "content-type": "application/json" };
  let response;
  try {
    response = await fetch(`chats/${path}`, { method, headers, body: json, signal: controller.signal });
  } catch {
    throw new Error(navigator.onLine ? "The server isn't answering." : "You are offline.");
  } finally {
    clearTimeout(timer);
  }
  if (response.ok) return response;
  const why = await response.json().then(({ error }) => error, () => undefined);
  throw new Error(REFUSALS[response.status] ?? `The server refused: ${why ?? `HTTP ${response.status}`}.`);
}

async function* pieces(response, controller) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (;;) {
    const timer = setTimeout(() => controller.abort(), SILENCE_MS);
    const { done, value } = await reader.read()
      .catch(() => Promise.reject(new Error("The connection was lost.")))
      .finally(() => clearTimeout(timer));
    if (done) return;
    yield value;
  }
}

async function getJson(path) {
  const controller = new AbortController();
  let text = "";
  for await (const piece of pieces(await request("GET", path, undefined, controller), controller)) text += piece;
  return JSON.parse(text);
}

// Each chunk is one "data:" line. EventSource can't POST, and would ask again after the end.
export async function* chunks(response, controller) {
  if (response.status === 204) return;
  let rest = "";
  for await (const piece of pieces(response, controller)) {
    const lines = piece.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

export const listChats = () => getJson("");
export const messages = (chat) => getJson(`${encodeURIComponent(chat)}/messages`);
export const post = (chat, body, controller) => request("POST", "", { id: chat, ...body }, controller);
export const stream = (chat, controller) => request("GET", `${encodeURIComponent(chat)}/stream`, undefined, controller);
export const stop = (chat) => request("POST", `${encodeURIComponent(chat)}/stop`);
export const remove = (chat) => request("DELETE", encodeURIComponent(chat));

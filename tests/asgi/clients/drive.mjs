// Drives the real front-end clients. Each line of input is a command, and is answered by a line of the client's state.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.env.ANYIO_EVENTS_CLIENTS_DIR}/`);

let client, origin, headers, running;
let warnings = [];
let received = ""; // the body of the latest stream
console.warn = console.error = (...words) => warnings.push(words.join(" "));

// Sends each request to the worker that was last named, as a balancer might, and keeps a copy of the stream.
async function balanced(url, options) {
  const response = await fetch(origin + url, { ...options, headers: { ...headers, ...options?.headers } });
  if (!response.headers.get("content-type")?.startsWith("text/event-stream")) return response;
  received = "";
  const decoder = new TextDecoder();
  const copy = new TransformStream({
    transform(bytes, controller) {
      received += decoder.decode(bytes, { stream: true });
      controller.enqueue(bytes);
    },
  });
  return new Response(response.body.pipeThrough(copy), response);
}

// With `automatic`, it has the options of the manual's useChat example.
function vercel({ client: module, api, chat: id, automatic }) {
  const ai = require(module);
  const ran = [];
  const state = {
    status: "ready",
    messages: [],
    pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
    snapshot: (value) => structuredClone(value),
  };
  const onlyTheNewest = ({ messages, id, trigger, messageId }) => ({ body: { id, trigger, messageId, message: messages.at(-1) } });
  const prepareSendMessagesRequest = automatic ? onlyTheNewest : undefined;
  const sendAutomaticallyWhen = automatic ? ai.lastAssistantMessageIsCompleteWithApprovalResponses : undefined;
  const transport = new ai.DefaultChatTransport({ api, fetch: balanced, prepareSendMessagesRequest });
  let onFinish = () => {};
  const onToolCall = ({ toolCall }) => void ran.push(toolCall.toolName);
  const chat = new (class extends ai.AbstractChat {})({ id, state, transport, onToolCall, sendAutomaticallyWhen, onFinish: () => onFinish() });
  const calls = (wanted) => chat.lastMessage.parts.filter((part) => part.state === wanted);
  return {
    send: ({ text, file }) => chat.sendMessage({ text, files: file && [{ type: "file", ...file }] }),
    edit: ({ text }) => chat.sendMessage({ text, messageId: chat.messages.findLast(({ role }) => role === "user").id }),
    regenerate: () => chat.regenerate(),
    resume: () => chat.resumeStream(),
    disconnect: () => chat.stop(),
    async decide({ approved, output }) {
      const finished = new Promise((resolve) => (onFinish = resolve));
      for (const { approval } of approved === undefined ? [] : calls("approval-requested")) {
        await chat.addToolApprovalResponse({ id: approval.id, approved });
      }
      for (const { toolCallId } of output ? calls("input-available") : []) await chat.addToolOutput({ toolCallId, output });
      await (automatic ? finished : chat.sendMessage());
    },
    async load(messages) {
      chat.messages = await ai.validateUIMessages({ messages });
    },
    state: () => ({ messages: chat.messages, error: chat.error?.message, ran }),
  };
}

function agUi(api, threadId) {
  const { HttpAgent, MessageSchema, runHttpRequest, transformHttpEventStream } = {
    ...require("@ag-ui/core/schemas"),
    ...require("@ag-ui/client"),
  };
  let error;
  let pending = [];
  const ran = [];
  class Reconnecting extends HttpAgent {
    connect() {
      const path = `${api}/${encodeURIComponent(threadId)}/stream`;
      return transformHttpEventStream(runHttpRequest(() => balanced(path, { signal: this.abortController.signal })));
    }
  }
  // The address of a mounted app ends in a slash, and this client follows no redirect to it.
  const agent = new Reconnecting({ url: api.startsWith("/relay") ? api : `${api}/`, threadId, fetch: balanced });
  agent.subscribe({
    onRunStartedEvent: () => void (error = undefined),
    onRunErrorEvent: ({ event }) => void (error = event.message),
    onRunFinishedEvent: ({ event }) => void (pending = event.outcome.pendingToolCallIds ?? []),
  });
  const calls = () => agent.messages.flatMap(({ toolCalls }) => toolCalls ?? []);
  const upToTheLastQuestion = () => agent.messages.slice(0, agent.messages.findLastIndex(({ role }) => role === "user") + 1);
  const cancelled = () => agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
  return {
    send({ text, file }) {
      const source = file && { type: "data", value: file.url.split(",")[1], mimeType: file.mediaType };
      const parts = file && [{ type: "text", text }, { type: "document", source, metadata: { filename: file.filename } }];
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content: parts ?? text });
      return agent.runAgent({ resume: cancelled() });
    },
    edit({ text }) {
      const kept = upToTheLastQuestion();
      agent.setMessages(kept.with(-1, { ...kept.at(-1), content: text }));
      return agent.runAgent();
    },
    regenerate: () => (agent.setMessages(upToTheLastQuestion()), agent.runAgent()),
    resume: () => ((agent.abortController = new AbortController()), agent.connectAgent()),
    disconnect: () => agent.abortRun(),
    decide({ approved, output }) {
      for (const { id, function: { name } } of output ? calls() : []) {
        if (name !== "where") continue;
        if (pending.includes(id)) ran.push(name);
        agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId: id, content: output });
      }
      const resume = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload: { approved } }));
      return agent.runAgent({ resume });
    },
    load(messages) {
      agent.setMessages(messages.map((message) => MessageSchema.parse(message)));
      agent.pendingInterrupts = calls().flatMap(({ metadata }) => metadata?.interrupt ?? []);
    },
    state: () => ({ messages: agent.messages, error, ran }),
  };
}

async function obey({ action, until, ...options }) {
  origin = options.origin ?? origin;
  if (action === "open") {
    headers = { "x-user": options.user };
    received = "";
    client = options.client === "ag-ui" ? agUi(options.api, options.chat) : vercel(options);
  } else if (action === "load") {
    await client.load(await (await balanced(options.path)).json());
  } else if (action === "disconnect") {
    await client.disconnect();
    await running.catch(() => {});
    warnings = []; // AG-UI's client logs its own abort.
  } else if (action === "finish") {
    await running;
  } else {
    received = "";
    running = client[action](options);
    let over = false;
    running.catch(() => {}).then(() => (over = true));
    const seen = () => until && received.includes(until) && JSON.stringify(client.state()).includes(until);
    while (!over && !seen()) await new Promise((resolve) => setTimeout(resolve, 2));
    if (over) await running;
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const thrown = await obey(JSON.parse(line)).catch((error) => error.stack);
  process.stdout.write(`${JSON.stringify({ ...client?.state(), received, warnings, thrown })}\n`);
  warnings = [];
}
process.exit();

// Messages in the form of Vercel's AI SDK: how a chunk changes one, and how one looks.
// Text only ever goes into text nodes, so whatever a model or a user writes can't become HTML.

const NOTES = { aborted: "Stopped", length: "Cut by the token limit" };
const TOOL_STATES = {
  "input-streaming": "preparing",
  "input-available": "running",
  "approval-requested": "needs your approval",
  "output-available": "done",
  "output-error": "failed",
  "output-denied": "denied",
};

const textNodes = new WeakMap(); // by part, so that a delta is appended and nothing is drawn again
const unfolded = new Set(); // the keys of the <details> that the user opened

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// Changes `message`, and tells whether it must be drawn again.
export function apply(message, chunk) {
  const { parts } = message;
  const call = () => parts.findLast((part) => part.toolCallId === chunk.toolCallId) ?? {};
  switch (chunk.type) {
    case "text-delta":
    case "reasoning-delta": {
      const part = parts.findLast(({ id }) => id === chunk.id);
      part.text += chunk.delta;
      textNodes.get(part)?.appendData(chunk.delta);
      return !textNodes.has(part);
    }
    case "text-start":
    case "reasoning-start":
      parts.push({ type: chunk.type.replace("-start", ""), id: chunk.id, text: "" });
      return false;
    case "start-step":
      parts.push({ type: "step-start" });
      return false;
    case "reset-step":
      parts.length = parts.findLastIndex(({ type }) => type === "step-start") + 1;
      return true;
    case "tool-input-start":
    case "tool-input-available":
      if (chunk.type === "tool-input-start" || !call().state) {
        parts.push({ type: `tool-${chunk.toolName}`, toolCallId: chunk.toolCallId });
      }
      Object.assign(call(), { state: chunk.input ? "input-available" : "input-streaming", input: chunk.input });
      return true;
    case "tool-approval-request":
      Object.assign(call(), { state: "approval-requested", approval: { id: chunk.approvalId } });
      return true;
    case "tool-output-available":
      Object.assign(call(), { state: chunk.preliminary ? "input-available" : "output-available", output: chunk.output });
      return true;
    case "tool-input-error":
    case "tool-output-error":
      Object.assign(call(), { state: "output-error", output: undefined, errorText: chunk.errorText });
      return true;
    case "tool-output-denied":
      call().state = "output-denied";
      return true;
    case "source-url":
    case "source-document":
      parts.push(chunk);
      return true;
    case "message-metadata":
      message.metadata = chunk.messageMetadata;
      return true;
    default:
      return false;
  }
}

// `actions` has `decide` and `retry`, if the user can act on this message now.
export function draw(message, actions) {
  const body = [];
  let paragraph = null; // A cited reply comes as many texts, which read as one.
  message.parts.forEach((part, index) => {
    if (part.type === "text" && part.text) {
      if (!paragraph) body.push((paragraph = element("p", { className: "text" })));
      paragraph.append(liveText(part));
    } else if (part.type !== "text") {
      paragraph = null;
      body.push(drawPart(part, `${message.id} ${index}`, actions));
    }
  });
  const sources = message.parts.filter(({ type }) => type.startsWith("source-")).map(drawSource);
  if (sources.length) body.push(element("ol", { className: "sources", ariaLabel: "Sources" }, ...sources));

  const { stopReason, error } = message.metadata ?? {};
  if (error) {
    const retry = actions && element("button", { onclick: actions.retry }, "Try again");
    body.push(element("div", { className: "failure" }, element("p", {}, error), retry));
  } else if (NOTES[stopReason]) {
    body.push(element("p", { className: "note" }, NOTES[stopReason]));
  }
  return element("article", { className: message.role }, ...body);
}

function liveText(part) {
  textNodes.set(part, document.createTextNode(part.text));
  return textNodes.get(part);
}

function drawPart(part, key, actions) {
  if (part.type === "reasoning" && part.text) {
    return foldable(key, "thinking", ["Thinking"], element("p", {}, liveText(part)));
  }
  if (part.type === "file") {
    const name = part.filename ?? "Attachment";
    const isImage = part.url.startsWith("data:image/");
    return isImage ? element("img", { src: part.url, alt: name }) : element("span", { className: "file" }, name);
  }
  return part.type.startsWith("tool-") ? drawCall(part, key, actions) : null;
}

function drawCall(part, key, actions) {
  const name = part.type.slice("tool-".length);
  const values = Object.entries(part.input ?? {}).map(([field, value]) => `${field}: ${asText(value)}`);
  const brief = name === "web_search" ? part.input?.queries?.join(", ") : values.join(", ");
  const state = element("span", { className: "state" }, TOOL_STATES[part.state]);
  if (part.state !== "approval-requested") {
    const summary = [element("b", {}, name), element("span", { className: "brief" }, brief), state];
    const outcome = part.errorText ?? asText(part.output, 2);
    return foldable(key, `tool ${part.state}`, summary, element("pre", {}, [...values, outcome].join("\n").trim()));
  }
  // All the arguments are shown, uncut, since they are what the user approves.
  const button = (label, approved) => element(
    "button",
    { className: approved ? "primary" : "", disabled: !actions, onclick: () => actions.decide(part, approved) },
    label,
  );
  return element(
    "div",
    { className: "tool approval" },
    element("header", {}, element("b", {}, name), state),
    element("pre", {}, values.join("\n")),
    element("div", { className: "choices" }, button("Approve", true), button("Deny", false)),
  );
}

function drawSource({ url, title }) {
  // A model chose this address, and a "javascript:" link would run in our page.
  const address = URL.canParse(url) ? new URL(url) : null;
  if (!["http:", "https:"].includes(address?.protocol)) return element("li", {}, title ?? "Source");
  const link = element("a", { href: address.href, target: "_blank", rel: "noopener noreferrer" }, title || address.href);
  return element("li", {}, link, " ", element("span", {}, address.hostname));
}

function foldable(key, className, summary, content) {
  const ontoggle = ({ target }) => (target.open ? unfolded.add(key) : unfolded.delete(key));
  return element("details", { className, open: unfolded.has(key), ontoggle }, element("summary", {}, ...summary), content);
}

function asText(value, indent) {
  return typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? "");
}

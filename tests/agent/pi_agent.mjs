// Runs scenarios (JSON on stdin) on pi-agent-core, and prints the events of each. The argument holds node_modules.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const load = (name) => import(pathToFileURL(`${process.argv[2]}/node_modules/@earendil-works/${name}/dist/index.js`));
const { Agent } = await load("pi-agent-core");
const { createFauxCore, fauxAssistantMessage } = await load("pi-ai");

const result = (text) => ({ content: [{ type: "text", text }], details: {} });
const tool = (name, execute, more) => ({ name, label: name, description: name, parameters: { type: "object" }, execute, ...more });
const tools = [
  tool("quick", async () => result("ok")),
  tool("alone", async () => result("ok"), { executionMode: "sequential" }),
  tool("failing", async () => { throw new Error("no"); }),
  tool("final", async () => ({ ...result("ok"), terminate: true })),
  tool("reporting", async (id, args, signal, update) => { update(result("half")); return result("ok"); }),
];

const found = {};
for (const [name, scenario] of Object.entries(JSON.parse(readFileSync(0, "utf8")))) {
  const faux = createFauxCore({ tokenSize: { min: 100, max: 100 } });
  faux.setResponses(scenario.replies.map(({ text, calls = [], stop }, turn) => fauxAssistantMessage(
    [
      ...(text ? [{ type: "text", text }] : []),
      ...calls.map((name, index) => ({ type: "toolCall", id: `c${turn}_${index}`, name, arguments: {} })),
    ],
    { stopReason: stop ?? (calls.length ? "toolUse" : "stop") },
  )));
  const agent = new Agent({ initialState: { model: faux.getModel(), tools }, streamFn: faux.streamSimple });
  const events = (found[name] = []);
  let queue = scenario.queue ?? [];
  agent.subscribe((event) => {
    const detail = event.assistantMessageEvent?.type ?? event.message?.role ?? event.isError ?? "";
    events.push(`${event.type} ${detail}`.trim().toLowerCase());
    if (event.type !== "message_update") return;
    for (const method of queue) agent[method]({ role: "user", content: "more", timestamp: 0 });
    queue = [];
  });
  await agent.prompt("go");
}
console.log(JSON.stringify(found));

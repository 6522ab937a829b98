// pi-ai, speaking the protocol of worker.py. It makes one request at a time.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const root = `${process.env.ANYIO_EVENTS_PI_DIR}/node_modules/@earendil-works/pi-ai/dist/api`;
const env = { AWS_BEDROCK_FORCE_HTTP1: "1", AWS_BEDROCK_SKIP_AUTH: "1", AWS_REGION: "us-east-1" };

async function ask(job, model, prompt) {
  const { stream } = await import(pathToFileURL(`${root}/${job.api}.js`));
  const context = { messages: [{ role: "user", content: prompt, timestamp: 0 }] };
  const events = stream(model, context, { apiKey: "not-a-key", maxTokens: 4096, maxRetries: 0, env });
  let watched = "";
  for await (const event of events) {
    if (event.type === "text_delta" || event.type === "thinking_delta") watched += event.delta;
    else if (event.type === "toolcall_delta" && job.use === "arguments")
      watched = event.partial.content[event.contentIndex].arguments.content;
  }
  const { content, errorMessage } = await events.result();
  if (errorMessage) throw new Error(errorMessage);
  const calls = content.filter((block) => block.type === "toolCall");
  return [watched, content.map((block) => block.text ?? "").join(""), calls.map((call) => call.arguments)];
}

for await (const line of createInterface({ input: process.stdin })) {
  const { job, name, prompt, warmUpPrompt } = JSON.parse(line);
  const [provider, id] = name.split("/");
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const limits = { contextWindow: 200000, maxTokens: 4096 };
  const model = { id, name, provider, api: job.api, baseUrl: job.url, input: ["text"], cost, ...limits };
  await ask(job, model, warmUpPrompt);
  const results = [];
  const [usage, start] = [process.cpuUsage(), performance.now()];
  for (let n = 0; n < job.count; n++) results.push(await ask(job, model, prompt));
  const [{ user, system }, wall] = [process.cpuUsage(usage), (performance.now() - start) / 1000];
  const distinct = [...new Set(results.map((result) => JSON.stringify(result)))];
  console.log(JSON.stringify({ cpu: (user + system) / 1e6, wall, count: results.length, distinct }));
}

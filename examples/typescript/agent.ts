// An agent on the Vercel AI SDK books two trains. The second run is told what the first learned about dates.
//
// Start `reasoning-memory serve`, set OPENAI_API_KEY, and run `npm install && npm start` in this folder.
// MODEL names another model, and OPENAI_BASE_URL another provider. REASONING_MEMORY_SERVER names another memory
// server, and REASONING_MEMORY_TOKEN is a token for it with the role `write`.

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, type ModelMessage, stepCountIs, tool } from "ai";
import { z } from "zod";

import { grade, recall, record } from "./memory.js";

const provider = createOpenAICompatible({
  name: "openai",
  baseURL: process.env.OPENAI_BASE_URL ?? "https://api.openai.com/v1",
  apiKey: process.env.OPENAI_API_KEY,
});
const model = provider(process.env.MODEL ?? "gpt-5-mini");

const book = tool({
  description: "Books the night train to a city.",
  inputSchema: z.object({ city: z.string(), date: z.string() }),
  execute: async ({ city, date }) => {
    if (!/^\d{8}$/.test(date)) throw new Error(`Bad date: ${date}. Write it as YYYYMMDD.`);
    return `Booked to ${city}.`;
  },
});

async function run(task: string, user: string): Promise<void> {
  const owner = { user_identifier: user, scope: "trains" };

  // Recalled text quotes earlier runs, so it goes before the task, and never into the system prompt.
  const recalled = await recall(task, owner);
  const asked: ModelMessage = { role: "user", content: recalled.text ? `${recalled.text}\n\n${task}` : task };
  const result = await generateText({ model, tools: { book }, messages: [asked], stopWhen: stepCountIs(5) });

  // Grade by what happened, and not by what the model says. The id also serves for a verdict that comes much later.
  const id = await record([asked, ...result.response.messages], owner, recalled);
  const isBooked = result.steps.some((step) => step.toolResults.length > 0);
  if (id) await grade(id, isBooked);

  const calls = result.steps.flatMap((step) => step.toolCalls).length;
  console.log(`${task} (earlier runs shown: ${recalled.trace_ids.length}, calls: ${calls})\n  ${result.text}`);
}

await run("Book the night train to Bergen on 3 May 2027", "ann");
await run("Book the night train to Oslo on 9 June 2027", "ann");

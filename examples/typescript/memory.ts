// The three calls that give an agent a memory. The server's /api/v1/openapi.json describes these and all the others.

import type { ModelMessage } from "ai";

const SERVER = (process.env.REASONING_MEMORY_SERVER ?? "http://127.0.0.1:4318").replace(/\/+$/, "");
const TOKEN = process.env.REASONING_MEMORY_TOKEN?.trim();
const TIME_LIMIT_MS = 5000;

/** Whose runs are read and written. Always give both: a recall that names no user learns from every user's runs. */
export type Owner = { user_identifier: string; scope: string };
export type Recall = { text: string; trace_ids: string[] };

/** What earlier runs teach about this task. The text is empty if none is close, or if the server cannot be asked. */
export async function recall(task: string, owner: Owner): Promise<Recall> {
  return (await post<Recall>("recall", { task, ...owner, wait: false })) ?? { text: "", trace_ids: [] };
}

/** Stores a run, and gives its id. The server leaves out the recalled text that the messages hold. */
export async function record(messages: ModelMessage[], owner: Owner, shown: Recall): Promise<string | undefined> {
  const metadata = { recalled: shown.trace_ids };
  return (await post<{ id: string }>("record_run", { messages, ...owner, metadata }))?.id;
}

/** Only a run that is graded a success is recalled as an example. A lesson is recalled either way. */
export async function grade(id: string, success: boolean, lesson?: string): Promise<void> {
  await post("grade", { trace_id: id, success, lesson });
}

/** A failure is a warning and gives undefined, since an agent must go on working when its memory is away. */
async function post<Result>(method: string, body: object): Promise<Result | undefined> {
  try {
    const response = await fetch(`${SERVER}/api/v1/${method}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", ...(TOKEN && { Authorization: `Bearer ${TOKEN}` }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(TIME_LIMIT_MS),
    });
    if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
    return (await response.json()) as Result;
  } catch (error) {
    const { message, cause } = error as Error;
    console.warn(`Going on without the memory's ${method}: ${cause ?? message}`);
    return undefined;
  }
}

// Tasks as 2025-11-25 has them: the client opts in, and fetches the result with `tasks/result`.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  CallToolResultSchema,
  CreateTaskResultSchema,
  ElicitRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { calls } from "./support/receipts.js";
import { Sandbox } from "./support/sandbox.js";
import { everythingServer } from "./support/servers.js";
import { legacyClient, listed, sameAnswer, session, text } from "./support/sessions.js";

const RESEARCH = "simulate-research-query";
const AS_TASK = { task: { ttl: 60_000 } };

const researcher = {
  server: everythingServer,
  client() {
    const client = legacyClient({ capabilities: { elicitation: {} } });
    client.setRequestHandler(ElicitRequestSchema, () => ({
      action: "accept",
      content: { interpretation: "snake" },
    }));
    return client;
  },
};

/** Every event of a research task, from its creation to its result or error. */
async function research(client) {
  await listed(client, RESEARCH);
  const params = { name: RESEARCH, arguments: { topic: "python", ambiguous: true } };
  const { tasks } = client.experimental;
  return Array.fromAsync(tasks.callToolStream(params, CallToolResultSchema, AS_TASK));
}

test("a task that asks for input has an interim and a final outcome", async (t) => {
  const { answer, box } = await sameAnswer(t, researcher, async (client) => {
    const events = await research(client);
    // Task ids and the number of polls differ from run to run.
    return { first: events[0].type, content: events.at(-1).result.content };
  });
  assert.equal(answer.first, "taskCreated");
  assert.match(text(answer), /Research Report: python \(snake\)/);
  assert.deepEqual(calls(box), [`${RESEARCH}: allow task ok`]);
});

test("a cancelled task is recorded as cancelled", async (t) => {
  const { answer, box } = await sameAnswer(t, researcher, async (client) => {
    await listed(client, RESEARCH);
    const params = { name: RESEARCH, arguments: { topic: "tides" } };
    const request = { method: "tools/call", params };
    const { task } = await client.request(request, CreateTaskResultSchema, AS_TASK);
    const { tasks } = client.experimental;
    const cancelled = await tasks.cancelTask(task.taskId);
    return [task.status, cancelled.status, (await tasks.getTask(task.taskId)).status];
  });
  assert.deepEqual(answer, ["working", "cancelled", "cancelled"]);
  assert.deepEqual(calls(box), [`${RESEARCH}: allow task cancelled`]);
});

test("a blocked tool starts no task, and the client learns why", async (t) => {
  const box = new Sandbox(t);
  const gateway = box.gateway(everythingServer(), { tools: { [RESEARCH]: { block: true } } });
  const { events, tasks } = await session(box, gateway, researcher.client(), async (client) => ({
    events: await research(client),
    ...(await client.experimental.tasks.listTasks()),
  }));
  assert.deepEqual(tasks, []);
  assert.deepEqual(calls(box), [`${RESEARCH}: deny`]);
  const { result, error } = events.at(-1);
  assert.match(result ? text(result) : error.message, /policy/);
});

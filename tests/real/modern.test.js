// The 2.x client and server on 2026-07-28.

import assert from "node:assert/strict";
import { test } from "node:test";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { calls } from "./support/receipts.js";
import { Sandbox } from "./support/sandbox.js";
import { modernServer } from "./support/servers.js";
import { call, modernClient, sameAnswer, session, text, until } from "./support/sessions.js";

const ANSWERS = { "City?": "Oslo", "Day?": "Monday", "Target?": "wasm" };

const reply = ({ params }) => ({ action: "accept", content: { answer: ANSWERS[params.message] } });

/** A client that answers forms, and follows tasks through its `tasks` member. */
function capableClient() {
  const tasks = new TasksClientExtension();
  const client = modernClient({ capabilities: { elicitation: { form: {} } }, extensions: [tasks] });
  client.setRequestHandler("elicitation/create", reply);
  return Object.assign(client, { tasks });
}

const modern = { client: capableClient, server: modernServer };

test("discovery, the tool list, a structured result and an error", async (t) => {
  const { answer, box } = await sameAnswer(t, modern, async (client) => ({
    discovered: await client.discover(),
    list: await client.listTools(),
    sum: await call(client, "add", { a: 2, b: 0.5 }),
    unknown: await call(client, "absent").catch((error) => error),
  }));
  assert.ok(answer.discovered.supportedVersions.includes("2026-07-28"));
  assert.deepEqual(answer.sum.structuredContent, { sum: 2.5 });
  assert.equal(answer.unknown.code, -32602);
  assert.deepEqual(calls(box), ["add: allow ok", "absent: allow error"]);
});

test("each round of a call that needs input is its own decision", async (t) => {
  const { answer, box } = await sameAnswer(t, modern, (client) => call(client, "book"));
  assert.equal(text(answer), "booked Oslo on Monday");
  assert.deepEqual(calls(box), [
    "book: allow input_required",
    "book: allow input_required",
    "book: allow ok",
  ]);
});

test("a later round can be denied", async (t) => {
  const box = new Sandbox(t);
  const gateway = box.gateway(modernServer(), { tools: { book: { rate_limit: "1/day" } } });
  const result = await session(box, gateway, capableClient(), (client) => call(client, "book"));
  assert.equal(result.isError, true);
  assert.deepEqual(calls(box), ["book: allow input_required", "book: deny"]);
});

test("subscriptions/listen stays open across calls, and delivers changes", async (t) => {
  const { answer, box } = await sameAnswer(t, modern, async (client, received) => {
    const subscription = await client.listen({ toolsListChanged: true });
    await call(client, "grow");
    const change = await until(() =>
      received.find(({ method }) => method === "notifications/tools/list_changed"),
    );
    await subscription.close();
    return {
      filter: subscription.honoredFilter,
      change,
      closed: await subscription.closed,
      grown: text(await call(client, "grown")),
    };
  });
  assert.deepEqual(answer.filter, { toolsListChanged: true });
  assert.deepEqual([answer.closed, answer.grown], ["local", "new"]);
  assert.deepEqual(calls(box), ["grow: allow ok", "grown: allow ok"]);
});

test("a cancellation reaches the running tool", async (t) => {
  const { answer, box } = await sameAnswer(t, modern, async (client) => {
    const controller = new AbortController();
    const options = { signal: controller.signal, onprogress: () => controller.abort("enough") };
    await assert.rejects(client.callTool({ name: "hang", arguments: {} }, options), /enough/);
    return call(client, "await_abort");
  });
  assert.equal(text(answer), "hang was aborted");
  assert.deepEqual(calls(box), ["hang: allow cancelled", "await_abort: allow ok"]);
});

for (const [ending, status, message, outcome] of [
  ["success", "completed", "built", "ok"],
  ["question", "completed", "built wasm", "ok"],
  ["tool_error", "completed", "does not compile", "tool_error"],
  ["failure", "failed", "the builder broke", "error"],
  ["never", "cancelled", undefined, "cancelled"],
]) {
  test(`the task "${ending}" ends as ${status}, with the outcome ${outcome}`, async (t) => {
    const { answer, box } = await sameAnswer(t, modern, async ({ tasks }) => {
      const { taskId } = (await tasks.callTool({ name: "build", arguments: { ending } })).task;
      if (ending === "never") await tasks.cancel(taskId);
      await tasks.waitFor(taskId, {
        onUpdate: ({ inputRequests }) =>
          inputRequests && tasks.update(taskId, { question: reply(inputRequests.question) }),
      });
      // Fetching a finished task again must not add an outcome.
      const { status, result, error } = await tasks.get(taskId);
      return { status, result, error };
    });
    assert.equal(answer.status, status);
    assert.equal(answer.result ? text(answer.result) : answer.error?.message, message);
    assert.deepEqual(calls(box), [`build: allow task ${outcome}`]);
  });
}

test("when the server dies, each pending call gets an error with its status", async (t) => {
  const box = new Sandbox(t);
  const results = await session(box, box.gateway(modernServer()), modernClient(), (client) =>
    Promise.allSettled([call(client, "await_abort"), call(client, "crash")]),
  );
  for (const { reason } of results) assert.match(reason?.message, /\b7\b/);
  assert.deepEqual(calls(box), ["await_abort: allow server_exited", "crash: allow server_exited"]);
});

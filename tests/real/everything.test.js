import assert from "node:assert/strict";
import { test } from "node:test";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { calls } from "./support/receipts.js";
import { Sandbox } from "./support/sandbox.js";
import { everythingServer } from "./support/servers.js";
import {
  call,
  legacyClient,
  listed,
  sameAnswer,
  session,
  text,
  until,
} from "./support/sessions.js";

const everything = { client: legacyClient, server: everythingServer };

const SLOW = "trigger-long-running-operation";

/** A client that declares one capability, and answers the server's requests for it. */
const answering = (capability, schema, handler) => ({
  server: everythingServer,
  client() {
    const client = legacyClient({ capabilities: { [capability]: {} } });
    client.setRequestHandler(schema, handler);
    return client;
  },
});

const paramsOf = (received, method) =>
  received.filter((message) => message.method === method).map(({ params }) => params);

test("server-everything: identity and lists", async (t) => {
  const { answer, box } = await sameAnswer(t, everything, async (client) => {
    await listed(client, "simulate-research-query");
    return {
      version: client.getServerVersion(),
      capabilities: client.getServerCapabilities(),
      instructions: client.getInstructions(),
      ping: await client.ping(),
      ...(await client.listTools()),
      ...(await client.listPrompts()),
      ...(await client.listResources()),
      ...(await client.listResourceTemplates()),
    };
  });
  for (const list of ["tools", "prompts", "resources", "resourceTemplates"]) {
    assert.notEqual(answer[list].length, 0, list);
  }
  assert.deepEqual(calls(box), []);
});

test("server-everything: each kind of tool result", async (t) => {
  const { answer, box } = await sameAnswer(t, everything, async (client) => {
    await client.listTools();
    return {
      structured: await call(client, "get-structured-content", { location: "Chicago" }),
      image: await call(client, "get-tiny-image"),
      annotated: await call(client, "get-annotated-message", { messageType: "error" }),
      links: await call(client, "get-resource-links", { count: 2 }),
      invalid: await call(client, "get-sum", { a: "one", b: 2 }),
    };
  });
  assert.equal(typeof answer.structured.structuredContent.temperature, "number");
  assert.ok(answer.image.content.some(({ type }) => type === "image"));
  assert.ok(answer.annotated.content[0].annotations);
  assert.ok(answer.links.content.some(({ type }) => type === "resource_link"));
  assert.deepEqual(calls(box), [
    "get-structured-content: allow ok",
    "get-tiny-image: allow ok",
    "get-annotated-message: allow ok",
    "get-resource-links: allow ok",
    "get-sum: allow tool_error",
  ]);
});

test("server-everything: resources, prompts, completion and their errors", async (t) => {
  const { answer, box } = await sameAnswer(t, everything, async (client) => ({
    resource: await client.readResource({ uri: "demo://resource/static/document/features.md" }),
    prompt: await client.getPrompt({ name: "args-prompt", arguments: { city: "Zürich" } }),
    completed: await client.complete({
      ref: { type: "ref/prompt", name: "completable-prompt" },
      argument: { name: "department", value: "Eng" },
    }),
    missing: await client.getPrompt({ name: "absent" }).catch((error) => error),
  }));
  assert.match(answer.resource.contents[0].text, /Features/);
  assert.match(answer.prompt.messages[0].content.text, /Zürich/);
  assert.deepEqual(answer.completed.completion.values, ["Engineering"]);
  assert.equal(answer.missing.code, -32602);
  assert.deepEqual(calls(box), []);
});

test("server-everything: progress arrives in order, before the result", async (t) => {
  const { answer, box } = await sameAnswer(t, everything, async (client, received) => {
    const request = { name: SLOW, arguments: { duration: 0.1, steps: 4 } };
    await client.callTool(request, undefined, { onprogress() {} });
    const reply = received.findIndex(({ result }) => result?.content);
    return paramsOf(received.slice(0, reply), "notifications/progress");
  });
  assert.deepEqual(
    answer.map(({ progress }) => progress),
    [1, 2, 3, 4],
  );
  assert.deepEqual(calls(box), [`${SLOW}: allow ok`]);
});

test("server-everything: sampling in the middle of a call", async (t) => {
  const sampler = answering("sampling", CreateMessageRequestSchema, ({ params }) => ({
    model: "mirror",
    role: "assistant",
    content: { type: "text", text: params.messages[0].content.text.toUpperCase() },
  }));
  const { answer, box } = await sameAnswer(t, sampler, async (client) => {
    await listed(client, "trigger-sampling-request");
    return call(client, "trigger-sampling-request", { prompt: "say something" });
  });
  assert.match(text(answer), /SAY SOMETHING/);
  assert.deepEqual(calls(box), ["trigger-sampling-request: allow ok"]);
});

test("server-everything: elicitation in the middle of a call", async (t) => {
  const person = answering("elicitation", ElicitRequestSchema, () => ({
    action: "accept",
    content: { name: "Ada Lovelace" },
  }));
  const { answer, box } = await sameAnswer(t, person, async (client, received) => {
    await listed(client, "trigger-elicitation-request");
    const result = await call(client, "trigger-elicitation-request");
    return { result, forms: paramsOf(received, "elicitation/create") };
  });
  assert.equal(answer.forms.length, 1);
  assert.match(text(answer.result), /Ada Lovelace/);
  assert.deepEqual(calls(box), ["trigger-elicitation-request: allow ok"]);
});

test("server-everything: roots", async (t) => {
  const rooted = answering("roots", ListRootsRequestSchema, () => ({
    roots: [{ uri: "file:///project", name: "The project" }],
  }));
  const { answer, box } = await sameAnswer(t, rooted, async (client) => {
    await listed(client, "get-roots-list");
    return call(client, "get-roots-list");
  });
  assert.match(text(answer), /The project\s+URI: file:\/\/\/project/);
  assert.deepEqual(calls(box), ["get-roots-list: allow ok"]);
});

test("server-everything: a cancelled call gets no reply, and the session goes on", async (t) => {
  const { answer, box } = await sameAnswer(t, everything, async (client, received) => {
    const controller = new AbortController();
    const options = { signal: controller.signal, onprogress: () => controller.abort("enough") };
    const request = { name: SLOW, arguments: { duration: 2, steps: 10 } };
    await assert.rejects(client.callTool(request, undefined, options), /enough/);
    // This tool works on after a cancellation; its last step is when it would have replied.
    await until(() => paramsOf(received, "notifications/progress").length === 10);
    await call(client, "echo", { message: "still here" });
    return received.filter(({ result }) => result?.content).map(({ result }) => text(result));
  });
  assert.deepEqual(answer, ["Echo: still here"]);
  assert.deepEqual(calls(box), [`${SLOW}: allow cancelled`, "echo: allow ok"]);
});

test("server-everything: 200 concurrent calls, answered out of order", async (t) => {
  const numbers = Array.from({ length: 200 }, (_, n) => n);
  const { answer, box } = await sameAnswer(t, everything, async (client) => {
    const slow = call(client, SLOW, { duration: 0.5, steps: 1 });
    const echoes = await Promise.all(numbers.map((n) => call(client, "echo", { message: `${n}` })));
    return { slow: await slow, echoes: echoes.map(text) };
  });
  assert.deepEqual(
    answer.echoes,
    numbers.map((n) => `Echo: ${n}`),
  );
  assert.deepEqual(calls(box), [`${SLOW}: allow ok`, ...numbers.map(() => "echo: allow ok")]);
});

test("server-everything: 100 concurrent calls, every fifth denied", async (t) => {
  const box = new Sandbox(t);
  const gateway = box.gateway(everythingServer(), { tools: { "get-sum": { block: true } } });
  const denied = Array.from({ length: 100 }, (_, n) => n % 5 === 4);
  const results = await session(box, gateway, legacyClient(), (client) =>
    Promise.all(
      denied.map((deny, n) =>
        deny ? call(client, "get-sum", { a: n, b: n }) : call(client, "echo", { message: `${n}` }),
      ),
    ),
  );
  assert.deepEqual(
    results.map((result) => (result.isError ? "denied" : text(result))),
    denied.map((deny, n) => (deny ? "denied" : `Echo: ${n}`)),
  );
  assert.deepEqual(
    calls(box),
    denied.map((deny) => (deny ? "get-sum: deny" : "echo: allow ok")),
  );
});

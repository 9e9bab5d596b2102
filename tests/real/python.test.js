import assert from "node:assert/strict";
import { test } from "node:test";
import { calls, isDecision, verifiedPayloads } from "./support/receipts.js";
import { Sandbox } from "./support/sandbox.js";
import { pythonServer } from "./support/servers.js";
import { call, ERAS, rawSession, sameAnswer, text, until } from "./support/sessions.js";

for (const [revision, client] of Object.entries(ERAS)) {
  test(`a Python server on ${revision} gives the same answers`, async (t) => {
    const message = "é 🦀 \u2028 \u0085 \r\n end";
    const pair = { client, server: pythonServer };
    const { answer, box } = await sameAnswer(t, pair, async (client, received) => ({
      tools: await client.listTools(),
      resources: await client.listResources(),
      resource: await client.readResource({ uri: "note://greeting" }),
      prompt: await client.getPrompt({ name: "review", arguments: { code: "main.py" } }),
      sum: await call(client, "add", { a: 20, b: 22 }),
      echo: await call(client, "echo", { message }),
      invalid: await call(client, "add", { a: "many" }),
      counted: await client.callTool({
        name: "count",
        arguments: { to: 3 },
        _meta: { progressToken: "counting" },
      }),
      progress: received.flatMap(({ params }) => params?.progress ?? []),
    }));
    assert.equal(answer.resource.contents[0].text, "hello");
    assert.deepEqual(answer.sum.structuredContent, { result: 42 });
    assert.equal(text(answer.echo), message);
    assert.deepEqual(answer.progress, [1, 2, 3]);
    assert.deepEqual(calls(box), [
      "add: allow ok",
      "echo: allow ok",
      "add: allow tool_error",
      "count: allow ok",
    ]);
  });
}

const request = (members) => `{"jsonrpc":"2.0","id":1,${members}}`;
const toolCall = (params) => request(`"method":"tools/call","params":{${params}}`);

const LAUNCH_BLOCKED = { launch: { block: true } };

/** Lines in which a strict or first-key-wins parser sees no call to `launch`, and Python does. */
const AMBIGUOUS = {
  "NaN in the arguments": toolCall('"name":"launch","arguments":{"power":NaN}'),
  "a repeated name": toolCall('"name":"echo","name":"launch"'),
  "a repeated method": request('"method":"ping","method":"tools/call","params":{"name":"launch"}'),
  "a call between carriage returns": request(
    `"method":"ping","params":{"padding":\r${toolCall('"name":"launch"')}\r}`,
  ),
};

for (const [name, line] of Object.entries(AMBIGUOUS)) {
  test(`${name} runs a tool on a Python server, but not through the gateway`, async (t) => {
    // Without this half, a stricter SDK would leave the rest passing for no reason.
    const unguarded = new Sandbox(t);
    const direct = await rawSession(unguarded, pythonServer());
    direct.send(line);
    await until(() => unguarded.exists("launched"));

    for (const enforce of [true, false]) {
      const box = new Sandbox(t);
      const gateway = box.gateway(pythonServer(), { tools: LAUNCH_BLOCKED, enforce });
      const proxied = await rawSession(box, gateway);
      const refusal = await proxied.ask(line);
      const next = await proxied.ask(toolCall('"name":"echo","arguments":{"message":"next"}'));
      await proxied.close();

      assert.ok([-32700, -32600].includes(refusal.error?.code), JSON.stringify(refusal));
      assert.equal(text(next.result), "next");
      assert.ok(!box.exists("launched"));
      const decisions = verifiedPayloads(box).filter(isDecision);
      assert.deepEqual(
        decisions.map(({ decision }) => decision),
        ["deny", "allow"],
      );
    }
  });
}

test("escapes in the method and the name do not hide a blocked tool", async (t) => {
  const box = new Sandbox(t);
  const proxied = await rawSession(box, box.gateway(pythonServer(), { tools: LAUNCH_BLOCKED }));
  const members = String.raw`"method":"tools\/c\u0061ll","params":{"n\u0061me":"l\u0061unch"}`;
  const { result } = await proxied.ask(request(members));
  await proxied.close();

  assert.equal(result.isError, true);
  assert.ok(!box.exists("launched"));
  assert.deepEqual(calls(box), ["launch: deny"]);
});

test("integers above 2^53 reach a Python server whole", async (t) => {
  const box = new Sandbox(t);
  const proxied = await rawSession(box, box.gateway(pythonServer()));
  const { result } = await proxied.ask(
    toolCall('"name":"add","arguments":{"a":9007199254740993,"b":2}'),
  );
  await proxied.close();

  assert.equal(text(result), "9007199254740995");
  assert.deepEqual(calls(box), ["add: allow ok"]);
});

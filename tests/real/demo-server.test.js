import assert from "node:assert/strict";
import { test } from "node:test";
import { calls } from "./support/receipts.js";
import { demoServer } from "./support/servers.js";
import { call, ERAS, sameAnswer, text } from "./support/sessions.js";

const PARAMETERS = {
  read_file: ["path"],
  write_file: ["content", "path"],
  delete_file: ["path"],
  web_search: ["query"],
  deploy: ["environment", "reason"],
};

for (const [revision, client] of Object.entries(ERAS)) {
  test(`demo-server serves the official client on ${revision}`, async (t) => {
    const pair = { client, server: demoServer };
    const { answer, box } = await sameAnswer(t, pair, async (client) => ({
      tools: (await client.listTools()).tools,
      notes: await call(client, "read_file", { path: "notes.txt" }),
      write: await call(client, "write_file", { path: "new.txt", content: "written by a test" }),
      read: await call(client, "read_file", { path: "new.txt" }),
      delete: await call(client, "delete_file", { path: "new.txt" }),
      gone: await call(client, "read_file", { path: "new.txt" }),
      search: await call(client, "web_search", { query: "receipts" }),
      deploy: await call(client, "deploy", { environment: "staging", reason: "a test" }),
      unknown: await call(client, "absent").catch(({ code }) => code),
    }));
    const parameters = answer.tools.map(({ name, inputSchema }) => [
      name,
      Object.keys(inputSchema.properties).sort(),
    ]);
    assert.deepEqual(Object.fromEntries(parameters), PARAMETERS);
    for (const { name, description } of answer.tools) assert.ok(description, name);
    assert.match(text(answer.read), /written by a test/);
    assert.equal(answer.unknown, -32602);
    assert.deepEqual(calls(box), [
      "read_file: allow ok",
      "write_file: allow ok",
      "read_file: allow ok",
      "delete_file: allow ok",
      "read_file: allow tool_error",
      "web_search: allow ok",
      "deploy: allow ok",
      "absent: allow error",
    ]);
  });
}

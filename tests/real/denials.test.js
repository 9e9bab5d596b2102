// The gateway writes a denial itself, so each era's client must take it as a tool result.

import assert from "node:assert/strict";
import { test } from "node:test";
import { calls, isDecision, verifiedPayloads } from "./support/receipts.js";
import { Sandbox } from "./support/sandbox.js";
import { demoServer, modernServer } from "./support/servers.js";
import { call, ERAS, session, text } from "./support/sessions.js";

function assertDenied(result, tool) {
  assert.equal(result.isError, true);
  assert.match(text(result), new RegExp(tool));
}

for (const [revision, client] of Object.entries(ERAS)) {
  test(`a client on ${revision} accepts each kind of denial`, async (t) => {
    const box = new Sandbox(t);
    const tools = {
      delete_file: { block: true },
      deploy: { min_tier: "privileged" },
      web_search: { rate_limit: "0/day" },
    };
    await session(box, box.gateway(demoServer(), { tools }), client(), async (client) => {
      for (const [tool, args] of Object.entries({
        delete_file: { path: "notes.txt" },
        deploy: { environment: "staging", reason: "a test" },
        web_search: { query: "receipts" },
      })) {
        assertDenied(await call(client, tool, args), tool);
      }
      await call(client, "read_file", { path: "notes.txt" });
    });
    assert.deepEqual(calls(box), [
      "delete_file: deny",
      "deploy: deny",
      "web_search: deny",
      "read_file: allow ok",
    ]);
    const decisions = verifiedPayloads(box).filter(isDecision);
    assert.deepEqual(
      decisions.map(({ reason }) => reason),
      ["policy_block", "tier_insufficient", "rate_limit_exceeded", "policy_allow"],
    );
  });

  test(`a client on ${revision} accepts a denial of a tool with an output schema`, async (t) => {
    const box = new Sandbox(t);
    const gateway = box.gateway(modernServer(), { tools: { add: { block: true } } });
    await session(box, gateway, client(), async (client) => {
      const { tools } = await client.listTools();
      assert.ok(tools.find(({ name }) => name === "add").outputSchema);
      assertDenied(await call(client, "add", { a: 1, b: 2 }), "add");
    });
    assert.deepEqual(calls(box), ["add: deny"]);
  });
}

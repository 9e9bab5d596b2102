// A client that speaks both eras must pick the same one through the gateway as without it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { calls } from "./support/receipts.js";
import { everythingServer, modernServer, pythonServer } from "./support/servers.js";
import { call, negotiatingClient, sameAnswer, text } from "./support/sessions.js";

for (const [name, server, tool, revision] of [
  ["a 1.x server", everythingServer, "get-sum", "2025-11-25"],
  ["a 2.x server", modernServer, "add", "2026-07-28"],
  ["a Python server", pythonServer, "add", "2026-07-28"],
]) {
  test(`automatic negotiation with ${name} settles on ${revision}`, async (t) => {
    const pair = { client: negotiatingClient, server };
    const { answer, box } = await sameAnswer(t, pair, async (client) => ({
      revision: client.getNegotiatedProtocolVersion(),
      sum: await call(client, tool, { a: 20, b: 22 }),
    }));
    assert.equal(answer.revision, revision);
    assert.match(text(answer.sum), /42/);
    assert.deepEqual(calls(box), [`${tool}: allow ok`]);
  });
}

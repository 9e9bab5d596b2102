import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { calls, isDecision, RECEIPTS, verifiedPayloads } from "./support/receipts.js";
import { here, Sandbox } from "./support/sandbox.js";
import { call, legacyClient, session, text } from "./support/sessions.js";

/** Runs `init`, then has the official client try a read and a write through the gateway. */
async function readThenWrite(t, flags) {
  const box = new Sandbox(t);
  box.write("files/notes.txt", "the first note");
  // npx prefers the project's own packages; being offline proves that it took the pinned one.
  fs.symlinkSync(here("node_modules"), box.path("node_modules"));
  box.env.npm_config_offline = "true";
  box.succeed("init");

  const server = ["npx", "-y", "@modelcontextprotocol/server-filesystem", box.path("files")];
  const gateway = box.wrap(["--policy", "protect-mcp.json", ...flags], server);
  return session(box, gateway, legacyClient(), async (client) => {
    // After listing, the client checks every result against its tool's output schema.
    const { tools } = await client.listTools();
    const read = await call(client, "read_text_file", { path: box.path("files/notes.txt") });
    const write = await call(client, "write_file", {
      path: box.path("files/new.txt"),
      content: "the second note",
    });
    return { box, tools, read, write };
  });
}

test("init's policy allows a read and blocks a write, and verify proves both", async (t) => {
  const { box, tools, read, write } = await readThenWrite(t, ["--enforce"]);

  assert.ok(tools.some(({ name }) => name === "write_file"));
  assert.equal(text(read), "the first note");
  assert.equal(write.isError, true);
  assert.match(text(write), /write_file/);
  assert.ok(!box.exists("files/new.txt"));

  box.succeed("verify");
  assert.deepEqual(calls(box), ["read_text_file: allow ok", "write_file: deny"]);
  const [allowed, denied] = verifiedPayloads(box).filter(isDecision);
  assert.deepEqual([allowed.mode, allowed.reason], ["enforce", "policy_allow"]);
  assert.deepEqual([denied.mode, denied.reason], ["enforce", "policy_block"]);
  assert.match(denied.server, /filesystem/);
  assert.doesNotMatch(box.read(RECEIPTS), /(first|second) note|notes\.txt|new\.txt/);

  box.write(RECEIPTS, box.read(RECEIPTS).replace('"deny"', '"allow"'));
  assert.equal(box.run("verify").status, 1);
});

test("without --enforce the write runs, and is recorded as one to deny", async (t) => {
  const { box } = await readThenWrite(t, []);

  assert.equal(box.read("files/new.txt"), "the second note");
  assert.deepEqual(calls(box), ["read_text_file: allow ok", "write_file: deny ok"]);
  const modes = verifiedPayloads(box)
    .filter(isDecision)
    .map(({ mode }) => mode);
  assert.deepEqual(modes, ["shadow", "shadow"]);
});

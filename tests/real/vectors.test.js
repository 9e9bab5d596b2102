import assert from "node:assert/strict";
import { test } from "node:test";
import { chainFaults, linkTo } from "./support/draft-verifier.js";
import { parseLines, RECEIPTS, readVector, vectorPath } from "./support/receipts.js";
import { KEY_FILE, Sandbox } from "./support/sandbox.js";
import { demoServer } from "./support/servers.js";
import { call, legacyClient, session } from "./support/sessions.js";

const EXIT_STATUS = { valid: 0, invalid: 1, undecidable: 2 };

for (const [name, { verdict, key }] of Object.entries(JSON.parse(readVector("expected.json")))) {
  test(`${name} is ${verdict}`, (t) => {
    const flags = key ? ["--key", key, "--json"] : ["--json"];
    const { status, stdout, stderr } = new Sandbox(t).run("verify", vectorPath(name), ...flags);
    assert.equal(status, EXIT_STATUS[verdict], stdout + stderr);
    const report = JSON.parse(stdout);
    assert.equal(report.verdict, verdict);
    if (verdict !== "valid") assert.notEqual(report.findings.length, 0, "no reason is given");
    for (const { kind, message } of report.findings) assert.ok(kind && message, stdout);
  });
}

test("a folder that protect-mcp left is read, and its chain continued", async (t) => {
  const box = new Sandbox(t);
  const policy = JSON.parse(readVector("policy.json"));
  // The gateway refuses to start on `require_approval`, which it cannot honour.
  delete policy.tools.send_email;
  box.write("protect-mcp.json", JSON.stringify(policy));
  box.write(KEY_FILE, readVector("TEST-ONLY-signing-key.json"));
  box.write(RECEIPTS, readVector("chain.jsonl"));
  box.write(".protect-mcp-log.jsonl", readVector("decision-log.jsonl"));
  const totals = () => {
    const { entries, allow, deny } = JSON.parse(box.succeed("status", "--json"));
    return { entries, allow, deny };
  };
  // The log's one held call counts as denied.
  assert.deepEqual(totals(), { entries: 8, allow: 4, deny: 4 });
  box.succeed("verify");

  const gateway = box.wrap(["--policy", "protect-mcp.json", "--enforce"], demoServer());
  await session(box, gateway, legacyClient(), async (client) => {
    await call(client, "web_search", { query: "receipts" });
    await call(client, "delete_file", { path: "notes.txt" });
  });

  assert.deepEqual(totals(), { entries: 10, allow: 5, deny: 5 });
  box.succeed("verify");
  box.succeed("verify", RECEIPTS, "--key", box.publicKey);
  assert.ok(box.read(RECEIPTS).startsWith(readVector("chain.jsonl")));
  const receipts = parseLines(box.read(RECEIPTS));
  const added = receipts.slice(8).map(({ payload }) => payload);
  assert.deepEqual(added.map(({ decision, status }) => decision ?? status).sort(), [
    "allow",
    "deny",
    "ok",
  ]);
  assert.equal(added[0].previousReceiptHash, linkTo(receipts[7]));
  // The draft forbids protect-mcp's bare links and its `require_approval` decision.
  const inherited = chainFaults(receipts.slice(0, 8), box.publicKey);
  assert.deepEqual(chainFaults(receipts, box.publicKey), inherited);
});

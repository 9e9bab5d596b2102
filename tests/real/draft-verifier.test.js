// Every other file runs the independent verifier over the chain that it made. That means little
// unless the verifier can say no, so it is checked here on known answers.

import assert from "node:assert/strict";
import { test } from "node:test";
import { chainFaults } from "./support/draft-verifier.js";
import { calls, parseLines, RECEIPTS, readVector } from "./support/receipts.js";
import { jwkToHex, Sandbox } from "./support/sandbox.js";
import { demoServer } from "./support/servers.js";
import { call, legacyClient, session } from "./support/sessions.js";

const readNotes = (client) => call(client, "read_file", { path: "notes.txt" });

test("the independent verifier agrees with the vectors", () => {
  const expected = JSON.parse(readVector("expected.json"));
  for (const name of [
    "receipt-allow.json",
    "receipt-signature-changed.json",
    "receipt-other-signer.json",
    "chain-prefixed.jsonl",
    "public/jcs-input.json",
    "public/non-jcs-input.json",
    "public/prehashed.json",
    "public/no-signature-member.json",
    "public/null-signature-member.json",
    "public/sequence-linked.jsonl",
    "public/sequence-payload-only.jsonl",
  ]) {
    const text = readVector(name);
    const receipts = name.endsWith(".jsonl") ? parseLines(text) : [JSON.parse(text)];
    const faults = chainFaults(receipts, expected[name].key);
    assert.equal(faults.length > 0 ? "invalid" : "valid", expected[name].verdict, name);
  }
});

test("it finds a changed, a missing and a moved receipt in the gateway's chain", async (t) => {
  const box = new Sandbox(t);
  await session(box, box.gateway(demoServer()), legacyClient(), async (client) => {
    await readNotes(client);
    await readNotes(client);
  });
  const [a, b, c, d] = parseLines(box.read(RECEIPTS));
  const changed = { ...b, payload: { ...b.payload, tool_name: "deploy" } };
  const faults = (...chain) => chainFaults(chain, box.publicKey);
  assert.deepEqual(faults(a, b, c, d), []);
  assert.deepEqual(faults(a, changed, c, d), ["2: signature", "3: link"]);
  assert.deepEqual(faults(a, c, d), ["2: link"]);
  assert.deepEqual(faults(a, b, d, c), ["3: link", "4: link"]);
});

test("it accepts one chain from three gateways at once, and one after them", async (t) => {
  const box = new Sandbox(t);
  const gateway = box.gateway(demoServer());
  const agent = () =>
    session(box, gateway, legacyClient(), async (client) => {
      for (let n = 0; n < 25; n++) await readNotes(client);
    });
  await Promise.all([agent(), agent(), agent()]);
  await agent();
  assert.deepEqual(calls(box), Array(100).fill("read_file: allow ok"));
});

test("it accepts names that are hard to canonicalize", async (t) => {
  const box = new Sandbox(t);
  const names = ["é日本語🦀", 'quote"back\\slash/', "line\u2028separator"];
  const gateway = box.gateway(demoServer(), { tools: { "*": { block: true } } });
  await session(box, gateway, legacyClient(), async (client) => {
    for (const name of names) await call(client, name, { 10: 1e21, 9: 0.1, é: null });
  });
  assert.deepEqual(
    calls(box),
    names.map((name) => `${name}: deny`),
  );
});

test("it accepts the bundle of a gateway that had no set-up", async (t) => {
  const box = new Sandbox(t);
  await session(box, box.wrap([], demoServer()), legacyClient(), readNotes);
  box.succeed("bundle", "--output", "bundle.json");

  const { receipts, verification } = JSON.parse(box.read("bundle.json"));
  assert.deepEqual(
    receipts.map(({ payload }) => payload.type),
    ["protectmcp:decision", "gatescribe:outcome"],
  );
  const key = verification.signing_keys.find(({ kid }) => kid === receipts[0].signature.kid);
  assert.deepEqual(chainFaults(receipts, jwkToHex(key.x)), []);
});

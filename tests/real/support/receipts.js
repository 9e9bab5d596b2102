import assert from "node:assert/strict";
import fs from "node:fs";
import { chainFaults } from "./draft-verifier.js";
import { here } from "./sandbox.js";

export const RECEIPTS = ".protect-mcp-receipts.jsonl";

export const parseLines = (text) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** The shared test vectors lie beside the checkout. */
export const vectorPath = (name) => here("../../../shared/vectors/gateway", name);

export const readVector = (name) => fs.readFileSync(vectorPath(name), "utf8");

/**
 * The payloads of a sandbox's receipts, once both `gatescribe verify` and the independent verifier
 * have accepted them. An outcome is written after its reply, so the gateway must have exited.
 */
export function verifiedPayloads(box) {
  const receipts = box.exists(RECEIPTS) ? parseLines(box.read(RECEIPTS)) : [];
  if (receipts.length > 0) {
    assert.deepEqual(chainFaults(receipts, box.publicKey), []);
    box.succeed("verify", "--key", box.publicKey);
  }
  return receipts.map(({ payload }) => payload);
}

export const isDecision = ({ type }) => type === "protectmcp:decision";

/** One line for each decision and its outcomes, such as `"build: allow task ok"`. */
export function calls(box) {
  const byRequest = new Map();
  for (const payload of verifiedPayloads(box)) {
    const call = byRequest.get(payload.request_id);
    if (isDecision(payload)) {
      assert.equal(call, undefined, "two decisions share a request_id");
      byRequest.set(payload.request_id, { tool: payload.tool_name, steps: [payload.decision] });
    } else if (payload.type === "gatescribe:outcome") {
      assert.ok(call, "an outcome has no decision before it");
      assert.equal(payload.tool_name, call.tool);
      if (["ok", "tool_error"].includes(payload.status)) {
        assert.match(payload.result_digest, /[0-9a-f]{64}$/);
      }
      call.steps.push(payload.status);
    }
  }
  return Array.from(byRequest.values(), ({ tool, steps }) => `${tool}: ${steps.join(" ")}`);
}

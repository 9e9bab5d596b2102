// A verifier of draft-farley-acta-signed-receipts. It stands for an auditor's own tool, so it must
// know nothing of gatescribe: no extra members, no signed head, no legacy shapes.

import { createHash, createPublicKey, verify } from "node:crypto";
import canonicalize from "canonicalize";

const DECISIONS = ["allow", "deny", "rate_limit"];
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;

/** What is wrong with a chain of parsed receipts, as `"<position>: <fault>"`, counting from 1. */
export function chainFaults(receipts, publicKeyHex) {
  const x = Buffer.from(publicKeyHex, "hex").toString("base64url");
  const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
  return receipts.flatMap((receipt, index) =>
    Object.entries(checks(receipt, receipts[index - 1], key))
      .filter(([, passed]) => !passed)
      .map(([name]) => `${index + 1}: ${name}`),
  );
}

function checks({ payload, signature }, previous, key) {
  const signed = Buffer.from(canonicalize(payload));
  return {
    algorithm: signature.alg === "EdDSA",
    signature:
      /^[0-9a-f]{128}$/.test(signature.sig) &&
      verify(null, signed, key, Buffer.from(signature.sig, "hex")),
    members:
      typeof payload.type === "string" &&
      RFC_3339.test(payload.issued_at) &&
      !Object.hasOwn(payload, "signature"),
    issuer: typeof payload.issuer_id === "string" && payload.issuer_id === signature.kid,
    decision:
      payload.type !== "protectmcp:decision" ||
      (typeof payload.tool_name === "string" && DECISIONS.includes(payload.decision)),
    link: payload.previousReceiptHash === (previous && linkTo(previous)),
  };
}

/** The `previousReceiptHash` of the receipt that follows this one. */
export function linkTo(receipt) {
  return `sha256:${createHash("sha256").update(canonicalize(receipt)).digest("hex")}`;
}

import assert from "node:assert/strict";
import { test } from "node:test";
import { calls } from "./support/receipts.js";
import { filesystemServer } from "./support/servers.js";
import { call, legacyClient, sameAnswer, text } from "./support/sessions.js";

// U+2028 and U+0085 end a line for some readers, but not in JSON-RPC.
const AWKWARD = 'quote " backslash \\ tab \t return \r \u2028 \u0085 é 日本語 🦀\n';

/** The server in a folder with `notes.txt`. Tools take paths relative to that folder. */
const filesystem = {
  client: legacyClient,
  server(box) {
    box.write("files/notes.txt", AWKWARD);
    return filesystemServer(box.path("files"));
  },
};

test("server-filesystem: identity and tool list", async (t) => {
  const { answer, box } = await sameAnswer(t, filesystem, async (client) => ({
    version: client.getServerVersion(),
    capabilities: client.getServerCapabilities(),
    ...(await client.listTools()),
  }));
  assert.ok(answer.tools.find(({ name }) => name === "read_text_file").outputSchema);
  assert.deepEqual(calls(box), []);
});

test("server-filesystem: reads, writes and a failure", async (t) => {
  const { answer, box } = await sameAnswer(t, filesystem, async (client) => {
    await client.listTools();
    const edits = [{ oldText: "draft", newText: "final" }];
    return {
      read: await call(client, "read_text_file", { path: "notes.txt" }),
      write: await call(client, "write_file", { path: "new.txt", content: "draft" }),
      edit: await call(client, "edit_file", { path: "new.txt", edits }),
      list: await call(client, "list_directory", { path: "." }),
      missing: await call(client, "read_text_file", { path: "missing.txt" }),
    };
  });
  assert.equal(answer.read.structuredContent.content, AWKWARD);
  assert.equal(answer.missing.isError, true);
  assert.equal(box.read("files/new.txt"), "final");
  assert.deepEqual(calls(box), [
    "read_text_file: allow ok",
    "write_file: allow ok",
    "edit_file: allow ok",
    "list_directory: allow ok",
    "read_text_file: allow tool_error",
  ]);
});

test("server-filesystem: megabytes in each direction", async (t) => {
  const content = AWKWARD.repeat(40_000);
  const { answer, box } = await sameAnswer(t, filesystem, async (client) => {
    await call(client, "write_file", { path: "big.txt", content });
    // Comparing here keeps a failure from printing megabytes.
    return text(await call(client, "read_text_file", { path: "big.txt" })) === content;
  });
  assert.equal(answer, true);
  assert.deepEqual(calls(box), ["write_file: allow ok", "read_text_file: allow ok"]);
});

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Client as Client2 } from "@modelcontextprotocol/client";
import { StdioClientTransport as Transport2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Transport1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { Sandbox } from "./sandbox.js";

const INFO = { name: "gatescribe-tests", version: "1.0.0" };

/** The 1.x client, which speaks 2025-11-25. */
export const legacyClient = (options) => new Client1(INFO, options);

/** The 2.x client, pinned so that a silent fallback cannot pass for 2026-07-28. */
export const modernClient = (options) =>
  new Client2(INFO, { versionNegotiation: { mode: { pin: "2026-07-28" } }, ...options });

/** The 2.x client, which probes for 2026-07-28 and falls back to `initialize`. */
export const negotiatingClient = () => modernClient({ versionNegotiation: { mode: "auto" } });

export const ERAS = { "2025-11-25": legacyClient, "2026-07-28": modernClient };

export const call = (client, name, args = {}) => client.callTool({ name, arguments: args });

export const text = (result) => result.content.map((item) => item.text ?? "").join("\n");

/** Waits until `probe` gives a truthy value, and returns it. */
export async function until(probe) {
  for (let attempt = 0; attempt < 1500; attempt++) {
    const value = await probe();
    if (value) return value;
    await sleep(20);
  }
  assert.fail(`gave up waiting for ${probe}`);
}

/** Waits for a tool: server-everything adds some only after the handshake. */
export const listed = (client, tool) =>
  until(async () => (await client.listTools()).tools.some(({ name }) => name === tool));

/**
 * Runs `scenario(client, received)` against a command, and returns its value once the command has
 * exited. `received` collects every message as it arrives: the SDKs drop a progress notification
 * that shares a read with its call's reply, so their callbacks cannot show that none was lost.
 */
export async function session(box, [command, ...args], client, scenario) {
  const Transport = client instanceof Client1 ? Transport1 : Transport2;
  const transport = new Transport({ command, args, cwd: box.dir, env: box.env, stderr: "pipe" });
  const stderr = [];
  transport.stderr.on("data", (chunk) => stderr.push(chunk));
  const received = [];
  const unreadable = [];
  const closed = Promise.withResolvers();
  transport.onmessage = (message) => received.push(message);
  transport.onerror = (error) => unreadable.push(error);
  transport.onclose = closed.resolve;
  box.cleanup.defer(() => transport.close());
  try {
    await client.connect(transport);
    const value = await scenario(client, received);
    assert.deepEqual(unreadable, []);
    await client.close();
    await closed.promise;
    return value;
  } catch (cause) {
    const tail = Buffer.concat(stderr).toString().slice(-2000);
    throw new Error(`session with ${command} failed; its standard error ends:\n${tail}`, { cause });
  }
}

/**
 * Runs a scenario directly and then through an enforcing gateway that allows everything, and
 * requires the same answer. `client` makes a client; `server` makes a command for a sandbox.
 */
export async function sameAnswer(t, { client, server }, scenario) {
  const box = new Sandbox(t);
  const answer = await session(box, server(box), client(), scenario);
  const proxied = await session(box, box.gateway(server(box)), client(), scenario);
  assert.deepEqual(proxied, answer);
  return { answer, box };
}

/** A 2025-11-25 session by hand, for lines that no SDK would write. */
export async function rawSession(box, [command, ...args]) {
  const options = { cwd: box.dir, env: box.env, stdio: ["pipe", "pipe", "ignore"] };
  const child = spawn(command, args, options);
  const closed = once(child, "close");
  const close = () => {
    child.stdin.end();
    return closed;
  };
  box.cleanup.defer(close);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (line) => child.stdin.write(`${line}\n`);
  const ask = async (line) => {
    send(line);
    const { value, done } = await lines.next();
    assert.ok(!done, `${command} ended without answering ${line}`);
    return JSON.parse(value);
  };
  const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: INFO };
  await ask(JSON.stringify({ jsonrpc: "2.0", id: 0, method: "initialize", params }));
  send(JSON.stringify({ jsonrpc: "2.0", method: "notifications/initialized" }));
  return { send, ask, close };
}

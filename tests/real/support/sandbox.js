import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

/** A path inside this test tier. */
export const here = (...parts) => path.join(import.meta.dirname, "..", ...parts);

/** The program that an environment variable names, as an absolute path. */
export function program(variable) {
  assert.ok(process.env[variable], `${variable} is not set; scripts/real-tests sets it`);
  return path.resolve(process.env[variable]);
}

/** One test's working folder, and an environment that keeps it away from the user's own files. */
export class Sandbox {
  constructor(t) {
    // macOS reaches its temporary folder through a link, and server-filesystem reports real paths.
    const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "gatescribe-")));
    this.dir = path.join(root, "work");
    this.env = {
      PATH: process.env.PATH,
      HOME: path.join(root, "home"),
      XDG_STATE_HOME: path.join(root, "state"),
      PROTECT_MCP_HTTP_PORT: "0",
    };
    /** Stops processes that a failed test left running, before their folder goes. */
    this.cleanup = new AsyncDisposableStack();
    this.cleanup.defer(() => fs.rmSync(root, { recursive: true, force: true }));
    t.after(() => this.cleanup.disposeAsync());
    fs.mkdirSync(this.dir);
    fs.mkdirSync(this.env.HOME);
  }

  path(name) {
    return path.join(this.dir, name);
  }

  exists(name) {
    return fs.existsSync(this.path(name));
  }

  read(name) {
    return fs.readFileSync(this.path(name), "utf8");
  }

  write(name, content) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), content, { mode: 0o600 });
  }

  /** Runs a gatescribe command to its end. */
  run(...args) {
    const options = { cwd: this.dir, env: this.env, encoding: "utf8", timeout: 60_000 };
    const result = spawnSync(program("GATESCRIBE_BIN"), args, options);
    assert.ifError(result.error);
    return result;
  }

  /** Runs a gatescribe command that must succeed, and returns its output. */
  succeed(...args) {
    const { status, stdout, stderr } = this.run(...args);
    assert.equal(status, 0, `gatescribe ${args.join(" ")}\n${stdout}${stderr}`);
    return stdout;
  }

  /** The command line that puts the gateway in front of `server`. */
  wrap(flags, server) {
    return [program("GATESCRIBE_BIN"), ...flags, "--", ...server];
  }

  /**
   * Like `wrap`, under a policy with the rules `tools`. The key is made here, so that checking a
   * receipt rests on nothing that the gateway wrote.
   */
  gateway(server, { tools = {}, enforce = true } = {}) {
    if (!this.exists(KEY_FILE)) {
      const { d, x } = generateKeyPairSync("ed25519").privateKey.export({ format: "jwk" });
      this.write(KEY_FILE, JSON.stringify({ privateKey: jwkToHex(d), publicKey: jwkToHex(x) }));
    }
    this.write("protect-mcp.json", JSON.stringify({ tools, signing: { key_path: KEY_FILE } }));
    const flags = ["--dir", this.dir, "--policy", "protect-mcp.json"];
    return this.wrap(enforce ? [...flags, "--enforce"] : flags, server);
  }

  get publicKey() {
    return JSON.parse(this.read(KEY_FILE)).publicKey;
  }
}

export const KEY_FILE = "keys/gateway.json";

export const jwkToHex = (member) => Buffer.from(member, "base64url").toString("hex");

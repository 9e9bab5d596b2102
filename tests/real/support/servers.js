import { here, program } from "./sandbox.js";

const reference = (name) => here("node_modules/.bin", `mcp-server-${name}`);

export const filesystemServer = (dir) => [process.execPath, reference("filesystem"), dir];
export const everythingServer = () => [process.execPath, reference("everything"), "stdio"];
export const modernServer = () => [process.execPath, here("fixtures/modern-server.js")];
export const pythonServer = () => [program("GATESCRIBE_PYTHON"), here("fixtures/python_server.py")];
export const demoServer = () => [program("GATESCRIBE_BIN"), "demo-server"];

// Drives the door with the library under JupyterLab and VS Code. Usage: node services.js URL TOKEN
import assert from "node:assert/strict";
import services from "@jupyterlab/services";
import WebSocket from "ws";

const [baseUrl, token] = process.argv.slice(2);
const serverSettings = services.ServerConnection.makeSettings({
  baseUrl,
  wsUrl: baseUrl.replace("http", "ws"),
  token,
  appendToken: true,
  WebSocket,
});

const specs = new services.KernelSpecManager({ serverSettings });
await specs.ready;
assert.equal(specs.specs.kernelspecs.python3.language, "python");

const kernelManager = new services.KernelManager({ serverSettings });
const sessions = new services.SessionManager({ serverSettings, kernelManager });
const session = await sessions.startNew({
  path: "a.ipynb",
  type: "notebook",
  name: "a",
  kernel: { name: "python3" },
});
const kernel = session.kernel;
assert.equal((await kernel.info).language_info.name, "python");

async function run(code, onPrompt) {
  const future = kernel.requestExecute({ code, allow_stdin: true });
  const seen = {};
  future.onIOPub = (message) => {
    seen[message.header.msg_type] = message.content;
  };
  future.onStdin = (message) => onPrompt(future, message);
  return { reply: (await future.done).content, ...seen };
}

const answer = (future, prompt) => future.sendInputReply({ status: "ok", value: "Ada" }, prompt.header);
assert.equal((await run("name = input('who? '); name", answer)).execute_result.data["text/plain"], "'Ada'");
assert.ok((await run("import matplotlib.pyplot as plt; plt.plot([1]);")).display_data.data["image/png"]);
assert.equal((await run("input()", () => kernel.interrupt())).reply.ename, "KeyboardInterrupt");
assert.deepEqual((await kernel.requestComplete({ code: "nam", cursor_pos: 3 })).content.matches, ["name"]);
assert.equal((await run("import os; os.abort()")).reply.ename, "KernelCrashed");
assert.equal((await run("name")).reply.status, "ok");

const received = new Promise((resolve) =>
  kernel.registerCommTarget("bytes", (_, message) => resolve(message)),
);
await run("%pip install comm");
await run("import comm; channel = comm.create_comm('bytes', buffers=[b'\\x00\\xff'])");
const [buffer] = (await received).buffers;
assert.deepEqual([buffer.getUint8(0), buffer.getUint8(1)], [0, 255]);

await kernel.restart();
assert.equal((await run("name")).reply.ename, "NameError");
await session.setPath("b.ipynb");
await session.shutdown();
await kernelManager.refreshRunning();
assert.deepEqual([...kernelManager.running()], []);
process.exit(0);

// E2B's own JavaScript SDK, unmodified. The E2B_* variables point it at the gateway.
import assert from "node:assert/strict";
import { test } from "node:test";
import { CommandExitError, FileNotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";

assert.match(process.env.E2B_API_URL, /^http:\/\/127\.0\.0\.1:/);

function withSandbox(name, body) {
  test(name, async () => {
    const sandbox = await Sandbox.create({ metadata: { "a b": name } });
    try {
      await body(sandbox);
    } finally {
      await sandbox.kill();
    }
  });
}

withSandbox("cells", async (sandbox) => {
  const lines = [];
  const printed = await sandbox.runCode("x = 1; print('😀' * 100000); x", {
    onStdout: (message) => lines.push(message.line),
  });
  assert.equal(printed.text, "1");
  assert.equal(lines.join(""), `${"😀".repeat(100000)}\n`);
  assert.equal((await sandbox.runCode("x / 0")).error.name, "ZeroDivisionError");
  await assert.rejects(sandbox.runCode("import time; time.sleep(600)", { timeoutMs: 1000 }), TimeoutError);
  const context = await sandbox.createCodeContext();
  assert.equal((await sandbox.runCode("x", { context })).error.name, "NameError");
  assert.equal((await sandbox.runCode("x")).text, "1");
});

withSandbox("results", async (sandbox) => {
  const frame = await sandbox.runCode("import pandas; pandas.DataFrame({'n': [1.5, None]})");
  assert.deepEqual(frame.results[0].data, { n: [1.5, null] });
  const plot = await sandbox.runCode(
    "import matplotlib.pyplot as plt; plt.bar(['a', 'b'], [2, 3]); plt.show()",
  );
  assert.ok(plot.results[0].png);
  assert.equal(plot.results[0].chart.elements[0].value, 2);
});

withSandbox("files", async (sandbox) => {
  const bytes = Uint8Array.from({ length: 2000000 }, (_, index) => index % 251);
  await sandbox.files.write("d/bytes", bytes.buffer);
  assert.deepEqual(await sandbox.files.read("d/bytes", { format: "bytes" }), bytes);
  await sandbox.files.write([
    { path: 'd/é "q"', data: "1" },
    { path: "d/z", data: "" },
  ]);
  const names = (await sandbox.files.list("d")).map((entry) => entry.name);
  assert.deepEqual(names, ["bytes", "z", 'é "q"']);
  assert.equal(await sandbox.files.makeDir("d"), false);
  await sandbox.files.remove("d");
  await assert.rejects(sandbox.files.read("d/z"), FileNotFoundError);
});

withSandbox("commands", async (sandbox) => {
  assert.equal((await sandbox.commands.run("echo $A", { envs: { A: "1" } })).stdout, "1\n");
  await assert.rejects(sandbox.commands.run("exit 2"), CommandExitError);
  const reader = await sandbox.commands.run("head -n 1", { background: true, stdin: true });
  await sandbox.commands.sendStdin(reader.pid, "fed\n");
  assert.equal((await reader.wait()).stdout, "fed\n");
});

withSandbox("pause & fork", async (sandbox) => {
  await sandbox.runCode("x = 7");
  assert.equal(await sandbox.pause(), true);
  const [listed] = await Sandbox.list({ query: { metadata: { "a b": "pause & fork" } } }).nextItems();
  assert.deepEqual([listed.sandboxId, listed.state], [sandbox.sandboxId, "paused"]);
  const [copy] = await (await Sandbox.connect(sandbox.sandboxId)).fork();
  assert.equal((await copy.runCode("x")).text, "7");
  assert.equal(await copy.kill(), true);
  assert.equal(await copy.isRunning(), false);
});

// E2B's own JavaScript SDK, unmodified. The E2B_* variables point it at the gateway.
import assert from "node:assert/strict";
import { once } from "node:events";
import { get } from "node:http";
import { text } from "node:stream/consumers";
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

withSandbox("uploads, metadata and signed URLs", async (sandbox) => {
  const stream = new Blob(["a".repeat(3000000)]).stream();
  await sandbox.files.write("/workspace/a", stream, { gzip: true, metadata: { k: "v" } });
  const { size, metadata } = await sandbox.files.getInfo("a");
  assert.deepEqual([size, metadata], [3000000, { k: "v" }]);
  const body = new FormData();
  body.append("file", new Blob(["sent"]), "é b");
  assert.equal((await fetch(await sandbox.uploadUrl(), { method: "POST", body })).status, 200);
  const url = await sandbox.downloadUrl("é b", { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(url)).text(), "sent");
});

withSandbox("watching", async (sandbox) => {
  const seen = Promise.withResolvers();
  const watcher = await sandbox.files.watchDir(".", seen.resolve, { recursive: true, includeEntry: true });
  await sandbox.files.makeDir("d");
  const { type, name, entry } = await seen.promise;
  assert.deepEqual([type, name, entry.path], ["create", "d", "/home/user/d"]);
  await watcher.stop();
});

withSandbox("terminals and bash", async (sandbox) => {
  let shown = "";
  const onData = (data) => {
    shown += Buffer.from(data);
  };
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData });
  await sandbox.pty.resize(terminal.pid, { cols: 90, rows: 30 });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(shown, /30 90/);
  await sandbox.runCode("x=1", { language: "bash" });
  assert.deepEqual((await sandbox.runCode("echo $x", { language: "bash" })).logs.stdout, ["1\n"]);
});

withSandbox("snapshots and metrics", async (sandbox) => {
  await sandbox.runCode("x = 7");
  assert.ok((await sandbox.getMetrics()).at(-1).memUsed > 0);
  const { snapshotId } = await sandbox.createSnapshot();
  assert.equal((await sandbox.listSnapshots().nextItems())[0].snapshotId, snapshotId);
  const copy = await Sandbox.create(snapshotId);
  assert.equal((await copy.runCode("x")).text, "7");
  await copy.kill();
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
});

withSandbox("hosts", async (sandbox) => {
  await sandbox.files.write("page", "served");
  const listening = Promise.withResolvers();
  const options = { background: true, onStdout: listening.resolve };
  const server = await sandbox.commands.run("python -u -m http.server 8000", options);
  await listening.promise;
  await server.disconnect();
  const headers = { Host: sandbox.getHost(8000) };
  const [reply] = await once(get(`${process.env.E2B_API_URL}/page`, { headers }), "response");
  assert.equal(await text(reply), "served");
});

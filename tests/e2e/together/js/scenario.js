// Drives Together's JavaScript SDK, and prints what it saw as JSON.
import Together from "together-ai";

const interpreter = new Together().codeInterpreter;
const run = async (code, more) => (await interpreter.execute({ code, language: "python", ...more })).data;

const first = await run("x = open('in/a.txt').read()", {
  files: [{ name: "in/a.txt", encoding: "base64", content: btoa("from a file") }],
});
const second = await run("print(x); 6 * 7", { session_id: first.session_id });
const missing = await run("1", { session_id: "ses_unknown" }).catch((error) => error.constructor.name);
const { sessions } = (await interpreter.sessions.list()).data;
console.log(
  JSON.stringify({ outputs: second.outputs, missing, counts: sessions.map((s) => s.execute_count) }),
);

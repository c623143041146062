// Prints how many tokens standard input is to OpenAI's models, by the vocabulary that gives the most.
import { readFileSync } from "node:fs";
import { getEncoding } from "js-tiktoken";

const text = readFileSync(0, "utf8");
console.log(Math.max(...["o200k_base", "cl100k_base"].map((name) => getEncoding(name).encode(text).length)));

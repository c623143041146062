// The frame's end of its talk with the page, and the scripts that it gets that way.
import type { Question, ToFrame } from "./messages";

const questions = new Map<number, { resolve(value: never): void; reject(error: Error): void }>();
const libraries = new Map<string, Promise<unknown>>();
let asked = 0;

export const tell = (message: object): void => parent.postMessage(message, "*");

export function ask<Value>(question: Question): Promise<Value> {
  return new Promise((resolve, reject) => {
    questions.set(++asked, { resolve, reject });
    tell({ question: asked, ...question });
  });
}

addEventListener("message", ({ source, data }: MessageEvent<ToFrame>) => {
  if (source !== parent || !("answer" in data)) return;
  const waiting = questions.get(data.answer);
  questions.delete(data.answer);
  if (data.error) waiting?.reject(new Error(data.error));
  else waiting?.resolve(data.value as never);
});

export function runScript(source: HTMLScriptElement | string): Promise<unknown> {
  const script = document.createElement("script");
  const settled = new Promise((resolve) => {
    script.onload = script.onerror = resolve;
  });
  if (typeof source === "string") {
    script.text = source;
    document.body.append(script);
  } else {
    // A script that came in through innerHTML never runs; a copy of it does.
    for (const { name, value } of source.attributes) script.setAttribute(name, value);
    script.text = source.text;
    source.replaceWith(script);
  }
  return script.src ? settled : Promise.resolve();
}

export function loadLibrary(asset: string): Promise<unknown> {
  const loading = libraries.get(asset) ?? ask<string>({ asset }).then(runScript);
  libraries.set(asset, loading);
  return loading;
}

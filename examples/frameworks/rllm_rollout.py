"""A rollout against rLLM's `Sandbox` protocol, as its flows have it in `env`. Each argument is a task."""

import os
import re
import sys

from kernelgate.rllm import KernelgateSandbox
from openai import OpenAI

PROMPT = "Work by giving one bash block at a time. When you are done, answer without one."


def rollout(task: str, env: KernelgateSandbox) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": task}]
    for _ in range(20):
        reply = OpenAI().chat.completions.create(model=os.environ["MODEL"], messages=messages)
        text = reply.choices[0].message.content or ""
        if not (block := re.search(r"```bash\n(.*?)```", text, re.DOTALL)):
            return text
        try:
            seen = env.exec(block[1], timeout=60)
        except RuntimeError as error:
            seen = str(error)
        messages += [{"role": "assistant", "content": text}, {"role": "user", "content": seen}]
    return "Out of steps."


for task in sys.argv[1:]:
    with KernelgateSandbox() as sandbox:  # A session of its own.
        print(rollout(task, sandbox))

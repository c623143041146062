"""Makes the calls that standard input lists, all at once, with the real clients, and prints what they return."""

import asyncio
import importlib.metadata
import json
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import sandbox_fusion as fusion

# Importing it by name would import all of verl, and with it Ray and PyTorch.
VERL = importlib.metadata.distribution("verl").locate_file("verl/utils/reward_score/sandbox_fusion/utils.py")
check_correctness = runpy.run_path(str(VERL))["check_correctness"]
URL = sys.argv[1]


def call(name, arguments):
    if name == "check_correctness":
        return check_correctness(f"{URL}/run_code", **arguments)[0]
    request = (fusion.RunJupyterRequest if name == "run_jupyter" else fusion.RunCodeRequest)(**arguments)
    reply = getattr(fusion, name)(request, endpoint=URL, max_attempts=1)
    return (asyncio.run(reply) if name.endswith("_async") else reply).dict()


calls = json.load(sys.stdin)
with ThreadPoolExecutor(len(calls)) as threads:
    print(json.dumps(list(threads.map(lambda pair: call(*pair), calls))))

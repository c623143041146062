"""Drives the door with jupyter-kernel-client. Usage: kernel_client.py URL TOKEN"""

import sys

from jupyter_kernel_client import JupyterKernelClient

with JupyterKernelClient(server_url=sys.argv[1], token=sys.argv[2]) as kernel:
    assert kernel.kernel_info["language_info"]["name"] == "python"
    reply = kernel.execute("x = 6\nprint('hi')\nx * 7")
    assert (reply["status"], reply["execution_count"]) == ("ok", 1), reply
    assert reply["outputs"][-1]["data"] == {"text/plain": "42"}, reply
    assert [variable["name"] for variable in kernel.list_variables()] == ["x"]
    assert kernel.execute("1 / 0")["outputs"][0]["ename"] == "ZeroDivisionError"
    assert kernel.execute("import os; os.abort()")["status"] == "error"
    assert kernel.execute("x")["status"] == "ok"
    kernel.restart()
    assert kernel.execute("x")["status"] == "error"

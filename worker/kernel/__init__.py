"""The Python side of a session. It runs inside the sandbox, under the name kernelgate_kernel."""

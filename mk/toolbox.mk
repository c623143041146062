# The Python that follows a saved tool's code in its cell.
EMBED += gateway/toolbox/call_run.py

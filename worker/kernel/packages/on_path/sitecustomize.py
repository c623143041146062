"""Stands in for kernelgate.pth in an environment that kernelgate did not build. Its folder is in PYTHONPATH."""

import os
import sys
from importlib.machinery import SourceFileLoader

# A virtual environment that the session made keeps to itself.
if os.path.dirname(sys.executable) == os.path.dirname(os.environ.get("SANDBOX_PYTHON", "")):
    _code = SourceFileLoader("session_site", os.environ["SANDBOX_SITE"]).get_code("session_site")
    _module: "dict[str, object]" = {"__name__": "session_site"}
    exec(_code or "", _module)
    exec("start()", _module)

# Give way to the module of this name that we hide. If there is none, Python ignores the ImportError.
sys.path.remove(os.path.dirname(__file__))
del sys.modules[__name__]
__import__(__name__)

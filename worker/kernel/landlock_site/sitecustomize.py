"""Every Python that a session starts in the Landlock tier runs this first, since its folder is in PYTHONPATH."""

import os
import sys

if sys.version_info >= (3, 14):
    from kernelgate_kernel import start_method

    start_method.default_to_fork()

if "PYTHON_CPU_COUNT" in os.environ:
    from kernelgate_kernel import cpu_count  # type: ignore[import-not-found]

    cpu_count.heed_variable()

# Give way to the module of this name that we hide. If there is none, Python ignores the ImportError.
sys.path.remove(os.path.dirname(__file__))
del sys.modules[__name__]
__import__(__name__)

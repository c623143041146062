"""Run by the worker as `python start.py PLAN`, so that the interpreter starts just as it would for a program."""

import sys


def _start() -> None:
    del sys.path[0]
    original = dict(sys.modules), list(sys.path), set(sys.path_importer_cache)
    sys.path.append(__file__.rsplit("/", 3)[0])
    load = __import__
    # Before all else, since what the template imports for itself is preloaded too.
    load("kernelgate_kernel.programs.preloads", fromlist=["record"]).record()
    load("kernelgate_kernel.programs.template", fromlist=["run"]).run(sys.argv[1], *original)


_start()
raise RuntimeError("This leaves no frame, and Python then calls sys.excepthook, which serves the worker.")

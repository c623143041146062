"""Styles of program whose outcome depends on how Python starts, imports and shuts down."""

INPUT = "3\n10 20 30\r\nnaïve ☃\nlast"

# Debian keeps its sitecustomize in /etc, where no sandbox finds it, so lists of modules leave that out.

# Each leaves the program running, and they can follow each other in any order.
MIDDLES = {
    "identity": """
import sys, os
print(__name__, __file__, __doc__, __package__, __spec__, __cached__, type(__loader__).__name__, __loader__.path)
print(list(globals())[:9], type(__builtins__), sys.argv, sys.orig_argv, sys.path, os.getcwd(), sys.executable)
print(sys.flags, sys.warnoptions, sys._xoptions, sys.dont_write_bytecode, sys.excepthook is sys.__excepthook__)
print([name for name in dir(sys) if name.startswith(("last", "ps"))], sys.exc_info(), len(sys.meta_path))
""",
    "own source": "import sys; print(len(open(__file__).read()), sys.modules['__main__'].__dict__ is globals())",
    "streams": """
import sys, os
for s in (sys.__stdin__, sys.__stdout__, sys.__stderr__):
    print(s, s.errors, s.line_buffering, s.write_through, s.isatty(), s.seekable(), s.buffer, s.buffer.raw)
    print(os.get_blocking(s.fileno()), os.get_inheritable(s.fileno()))
""",
    "descriptors": "import os; fd = os.open(os.devnull, 0); print(fd); os.close(fd)",
    "buffering": "import os; print('first'); os.write(1, b'second\\n'); print('x' * 9000); os.write(1, b'!\\n')",
    "child process": "import subprocess; print('before'); subprocess.run(['sh', '-c', 'echo child; yes | head -1'])",
    "input": "import sys; print(repr(sys.stdin.readline()))",
    "input as bytes": "import sys; print(sys.stdin.buffer.read())",
    "input by size": "import os; print(os.read(0, os.fstat(0).st_size))",
    "input by descriptor": "source = open(0, closefd=False); print(source.read().split())",
    "input by name": "print(open('/dev/stdin').read())",
    "recursion depth": """
def dive(n):
    try:
        return dive(n + 1)
    except RecursionError:
        return n
print(dive(0))
""",
    "no frame beneath": "import sys, traceback; print(sys._getframe().f_back); traceback.print_stack()",
    "deep recursion": """
import sys, functools
sys.setrecursionlimit(10**6)
@functools.cache
def depth(n):
    return n and depth(n - 1) + 1
print(depth(450))
sys.setrecursionlimit(1000)
""",
    "thread that outlives": """
import threading
def late():
    threading.main_thread().join()
    print("late")
threading.stack_size(64 << 20)
threading.Thread(target=late).start()
""",
    "daemon thread": "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
    "thread ids": """
import threading
print(threading.main_thread().native_id == threading.get_native_id(), threading.current_thread().name)
""",
    "thread pool": "from concurrent.futures import ThreadPoolExecutor; print(ThreadPoolExecutor().submit(abs, -1).result())",
    "process pool": """
import multiprocessing
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
""",
    "fork": """
import os, sys
sys.stdout.flush()
if os.fork() == 0:
    sys.exit(7)
print(os.wait()[1])
""",
    "atexit": "import atexit; atexit.register(print, 'at exit'); atexit.register(lambda: print('too'))",
    "finaliser": """
class Noisy:
    def __del__(self):
        print("finalised", Noisy.__name__)
noisy = Noisy()
""",
    "finaliser in a cycle": """
class Loop:
    def __del__(self):
        print("collected")
loop = Loop(); loop.me = loop
""",
    "weak reference": """
import weakref
class Target: pass
target = Target()
weakref.finalize(target, print, "finalize")
""",
    "weak callback": "import weakref\nclass Seen: pass\nseen = Seen(); Seen.watch = weakref.ref(seen, lambda _: print('gone'))",
    "unfinished generator": """
def steps():
    try:
        yield
    finally:
        print("generator closed")
pending = steps(); next(pending)
""",
    "plain generator": "def numbers():\n    yield 1\nsome = numbers(); next(some); more = (x for x in 'ab'); next(more)",
    "file left open": "import warnings; warnings.simplefilter('default'); left = open(__file__)",
    "shared memory": """
from multiprocessing import shared_memory
block = shared_memory.SharedMemory(create=True, size=4); block.buf[0] = 7
print(block.buf[0]); block.close(); block.unlink()
""",
    "unflushed file": "out = open(1, 'w', closefd=False); out.write('never flushed by hand\\n')",
    "held by typing": """
from typing import List
class Node:
    def method(self): pass
    def __del__(self):
        print("node gone")
kind = List[Node]; node = Node()
""",
    "coroutine": "async def never(): pass\nforgotten = never()",
    "asyncio": "import asyncio; print(asyncio.run(asyncio.sleep(0, 'slept')))",
    "seeded random": "import random; random.seed(4); print(random.random())",
    "signals": """
import signal
print([signal.getsignal(n) for n in (signal.SIGINT, signal.SIGPIPE, signal.SIGCHLD, signal.SIGTERM)])
print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
""",
    "warning": "import warnings; warnings.warn('old', DeprecationWarning); print(len(warnings.filters))",
    "pickle": "import pickle\nclass Point: pass\nprint(type(pickle.loads(pickle.dumps(Point()))))",
    "many imports": """
from string import *; from re import *; from datetime import *; from collections import *; from heapq import *
from bisect import *; from copy import *; from math import *; from random import *; from statistics import *
from itertools import *; from functools import *; from operator import *; from io import *; from json import *
from builtins import *; from typing import *
import sys; print(mean([1, 2]), dumps(Counter("aab")), sorted(sys.modules.keys() - {'sitecustomize'}))
""",
    "decimal": "import decimal, fractions; print(decimal.Decimal(1) / 7, fractions.Fraction('1/3'), decimal.getcontext())",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass P:\n    x: int\nprint(P(1))",
    "C output": "import ctypes; ctypes.CDLL(None).puts(b'from C')",
    "compressed output": "import bz2; packed = bz2.open(open(1, 'wb', closefd=False), 'wb'); packed.write(b'x')",
    "bad bytes": "import sys; sys.stdout.buffer.write(b'\\xff\\x00 end\\n')",
}

ENDINGS = {
    "none": "",
    "exit": "exit()",
    "status": "import sys; sys.exit(3)",
    "large status": "raise SystemExit(258)",
    "negative status": "raise SystemExit(-1)",
    "huge status": "raise SystemExit(2**70)",
    "message": "import sys; sys.exit('failed')",
    "assertion": "def check():\n    assert 1 == 2, 'no'\ncheck()",
    "chained error": "try:\n    {}['k']\nexcept KeyError as e:\n    raise ValueError('v') from e",
    "error in a library": "import json; json.loads('{')",
    "missing module": "import no_such_module",
    "misspelt name": "counter = 1; print(countr)",
    "endless recursion": "def f(): f()\nf()",
    "end of input": "while True: input()",
    "interrupt": "raise KeyboardInterrupt",
    "own signal": "import os; os.kill(os.getpid(), 15)",
    "abort": "import os; os.abort()",
    "hard exit": "import os; os._exit(5)",
    "hook": "import sys; sys.excepthook = lambda *a: sys.exit(9)\n1 / 0",
    "closed output": "import os; print('lost'); os.close(1)",
    "replaced output": "import io, sys; print('kept'); sys.stdout = io.StringIO(); print('lost')",
    "rewrapped output": "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('kept')",
    "frozen": "import gc\nclass F:\n    def __del__(self): print('f')\nf = F(); gc.freeze()",
    "syntax error": "def broken(:\n    pass",
}

# Programs that stand alone, each with its files.
WHOLE = {
    "empty": ("", {}),
    "modules at the start": (
        "import sys; print([name for name in sys.modules if name != 'sitecustomize'])",
        {},
    ),
    "null byte": ("print(1)\0", {}),
    "declared encoding": ("# coding: latin-1\nprint(ascii('é'))", {}),
    "docstring": ("'''Words.'''\nx: int = 1\nprint(__doc__, __annotations__)", {}),
    "forgotten submodule": ("import collections\ncollections.abc.Sized", {}),
    "submodule": ("import collections\nfrom collections import abc\nprint(collections.abc is abc)", {}),
    "imported twice": ("import sys, json as a\ndel sys.modules['json']\nimport json\nprint(a is json)", {}),
    "blocked module": ("import sys; sys.modules['math'] = None\nimport random", {}),
    "shadowing file": ("import random; print(random.mine)", {"random.py": "mine = 1"}),
    "shadowing package": ("import json.tool", {"json/__init__.py": "print('mine')"}),
    "shadowed dependency": ("import statistics", {"random.py": "print('mine')", "numbers.py": "1 / 0"}),
    "shadow that it writes": ("open('heapq.py', 'w').write('print(1)')\nimport heapq", {}),
    "shadow on the path": (
        "import sys; sys.path.insert(0, 'lib')\nimport queue",
        {"lib/queue.py": "print('mine')"},
    ),
    "shadow in an archive": (
        "import sys, zipfile\nwith zipfile.ZipFile('a.zip', 'w') as z: z.writestr('queue.py', 'print(1)')\n"
        "sys.path.insert(0, 'a.zip')\nimport queue",
        {},
    ),
    "guarded imports": (
        "import builtins\nreal = __import__\ndef guard(name, *rest):\n    assert name != 'math'\n"
        "    return real(name, *rest)\nbuiltins.__import__ = guard\nimport random",
        {},
    ),
    "working folder": ("import os; print(os.environ['PWD'], os.listdir())", {}),
    "module called main": ("import main; main.f()", {"main.py": "def f():\n    raise OSError(2, 'x')"}),
    "spawned child": (
        "import multiprocessing as m\ndef f(): print('child', __name__)\n"
        "if __name__ == '__main__':\n    p = m.get_context('spawn').Process(target=f); p.start(); p.join()",
        {},
    ),
    "unittest": (
        "import time, unittest\ntime.perf_counter = lambda: 0\nclass T(unittest.TestCase):\n"
        "    def test_a(self): self.assertEqual([1], [2])\nunittest.main()",
        {},
    ),
    "doctest": ("'''\n>>> 1\n2\n'''\nimport doctest; doctest.testmod()", {}),
    "arguments": ("import argparse; p = argparse.ArgumentParser(); p.add_argument('x'); p.parse_args()", {}),
    "numpy": (
        "import numpy as np, sys; print(np.ones((300, 300)).dot(np.ones(300)).sum(), sorted(sys.modules.keys() - {'sitecustomize'}))",
        {},
    ),
    "numpy's warning": ("import numpy as np; np.random.seed(1); print(np.random.rand(), np.ones(1) / 0)", {}),
    "numpy with a longer path": (
        "import sys; sys.path.insert(0, '.')\nimport numpy; print(numpy.eye(2))",
        {},
    ),
    "numpy with a shadow": (
        "import numpy; print(numpy.eye(2))",
        {"math.py": "", "org.py": "", "_wmi.py": "1"},
    ),
    "numpy and a finaliser": ("import numpy\nclass A:\n    def __del__(self): print(numpy.pi)\na = A()", {}),
}

"""Does in the template what every session would otherwise do, and pay for, on first use."""

import contextlib
import importlib
import io
import linecache
import os
import sys
from collections.abc import Sequence

from .registry import HANDLERS, Query
from .shell import Shell

_CELLS = (
    "x = 1",
    "def f(n):\n    return [n, {'n': n}, 1.5]\nf(x)",
    "print(f(x))",
    "f(x)[9]",
    "import json\njson.loads('{')",
    "x +",
    "%time x",
)
_LIBRARY_CELLS = (
    (
        ("pandas",),
        "import pandas as pd\nframe = pd.DataFrame({'a': [1, 2], 'b': [1.5, 2.5], 'c': ['x', 'y']})\nframe",
    ),
    (("pandas",), "import io\npd.read_csv(io.StringIO(frame.to_csv())).groupby('c').sum().describe()"),
    (
        ("matplotlib.pyplot",),
        "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.bar(['a'], [1]); plt.title('t')",
    ),
    (("pandas", "matplotlib.pyplot"), "frame.plot()"),
)
REPEATS = 10  # Python specialises code as it runs, which would dirty shared pages in each fork.


def preload(modules: Sequence[str]) -> None:
    # pandas imports pyarrow if it is there. Its own allocators would start a thread, which no fork inherits, and
    # reserve a gigabyte.
    if modules:
        os.environ.update(JE_ARROW_MALLOC_CONF="background_thread:false", ARROW_DEFAULT_MEMORY_POOL="system")
    for name in modules:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    if "matplotlib" in sys.modules:
        importlib.import_module("matplotlib.pyplot")


def exercise(shell: Shell) -> None:
    cells = [*_CELLS, *(code for needs, code in _LIBRARY_CELLS if all(name in sys.modules for name in needs))]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        for code in cells + list(_CELLS[:3]) * REPEATS:
            shell.run_cell(code, store_history=True)
        for name in ("complete", "inspect"):
            HANDLERS[name].run(Query(shell, {"code": "x.real"}, None))
    shell.reset(new_session=True)
    for name in [name for name in linecache.cache if name.startswith("<ipython-input-")]:
        del linecache.cache[name]
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    shell.InteractiveTB.tb = None
    if fonts := sys.modules.get("matplotlib.font_manager"):
        fonts._get_font.cache_clear()  # Cached fonts hold open files, and a session inherits no descriptor.

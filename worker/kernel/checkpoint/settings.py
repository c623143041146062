"""The settings that libraries keep for themselves. Each reader gives the calls that would make them again."""

import gc
import locale
import logging
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import MethodType
from typing import Any

from IPython.core.getipython import get_ipython

from . import makers
from .calls import Call, is_own_class
from .patches import is_users

# pandas takes any shell but ipykernel's for a terminal, and would cut tables to 80 characters.
PANDAS_DEFAULTS = {"display.max_columns": 20}

# Where nothing was changed, a reader of a large library gives no call, so that loading need not import it.
Reader = Callable[[Any], list[Call]]


def _python(_: Any) -> list[Call]:
    os.umask(umask := os.umask(0o77))
    return [
        Call(sys.setrecursionlimit, sys.getrecursionlimit()),
        *(
            [Call(sys.set_int_max_str_digits, sys.get_int_max_str_digits())]
            * hasattr(sys, "set_int_max_str_digits")
        ),
        Call(gc.enable if gc.isenabled() else gc.disable),
        Call(os.umask, umask),
        Call(locale.setlocale, locale.LC_ALL, locale.setlocale(locale.LC_ALL)),
        Call(time.tzset),
    ]


def _warnings(_: Any) -> list[Call]:
    return [Call(makers.set_warning_filters, list(warnings.filters))]


def _signals(_: Any) -> list[Call]:
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    return [Call(signal.signal, number, handler) for number, handler in handlers.items() if is_users(handler)]


def _pickling(copyreg: Any) -> list[Call]:
    table = copyreg.dispatch_table.items()
    return [
        Call(copyreg.pickle, kind, reduce) for kind, reduce in table if is_own_class(kind) or is_users(reduce)
    ]


def _calls_users(callback: Any) -> bool:
    """It asks for no attribute, which would make IPython load a lazy magic."""
    return is_users(callback.__func__ if type(callback) is MethodType else callback)


def _shell(_: Any) -> list[Call]:
    shell: Any = get_ipython()
    calls = [Call(shell.run_line_magic, "load_ext", name) for name in sorted(shell.extension_manager.loaded)]
    for kind, magics in shell.magics_manager.magics.items():
        own = {name: magic for name, magic in magics.items() if _calls_users(magic)}
        calls += [Call(shell.register_magic_function, magic, kind, name) for name, magic in own.items()]
    for event, callbacks in shell.events.callbacks.items():
        register = Call(getattr, Call(getattr, shell, "events"), "register")
        calls += [Call(register, event, each) for each in callbacks if _calls_users(each)]
    for media, formatter in shell.display_formatter.formatters.items():
        own = {kind: show for kind, show in formatter.type_printers.items() if is_users(show)}
        found = Call(dict.get, Call(getattr, Call(getattr, shell, "display_formatter"), "formatters"), media)
        calls += [Call(Call(getattr, found, "for_type"), kind, show) for kind, show in own.items()]
    return calls


def _numpy(numpy: Any) -> list[Call]:
    printing = {name: value for name, value in numpy.get_printoptions().items() if value is not None}
    return [Call(numpy.set_printoptions, **printing), Call(numpy.seterr, **numpy.geterr())]


def _pandas(pandas: Any) -> list[Call]:
    config = sys.modules["pandas._config.config"]
    current = {name: config._get_root(name) for name in config._registered_options}
    defaults = {name: option.defval for name, option in config._registered_options.items()} | PANDAS_DEFAULTS
    return [
        Call(Call(getattr, pandas, "set_option"), name, group[key])
        for name, (group, key) in current.items()
        if group[key] != defaults[name] and name not in config._deprecated_options
    ]


def _matplotlib(matplotlib: Any) -> list[Call]:
    defaults = dict(dict.items(matplotlib.rcParamsOrig)) | {"interactive": "matplotlib.pyplot" in sys.modules}
    changed = {
        name: value
        for name, value in dict.items(matplotlib.rcParams)
        if not name.startswith("backend") and value != defaults.get(name)
    }
    return [Call(Call(getattr, matplotlib.rcParams, "update"), changed)] if changed else []


def _figure_formats(config: Any) -> list[Call]:
    backend = config.InlineBackend.instance()
    wanted = {name: getattr(backend, name) for name in ("print_figure_kwargs", "figure_formats")}
    if all(value == backend.trait_defaults(name) for name, value in wanted.items()):
        return []
    return [
        Call(__import__, "matplotlib.figure"),
        Call(makers.set_attributes, Call(backend.instance), wanted),
    ]


def _torch(torch: Any) -> list[Call]:
    return [
        Call(torch.set_default_dtype, torch.get_default_dtype()),
        Call(torch.set_rng_state, torch.get_rng_state()),
        Call(torch.set_grad_enabled, torch.is_grad_enabled()),
    ]


def _duckdb(duckdb: Any) -> list[Call]:
    connection = duckdb.default_connection()
    with connection.cursor() as own:
        return [Call(id, connection)] if own.execute("show all tables").fetchall() else []


# The name for the user, the module that must be in use, and the reader, which is given that module.
_READERS: list[tuple[str, str, Reader]] = [
    ("Python's settings", "sys", _python),
    ("the filters of warnings", "warnings", _warnings),
    ("signal handlers", "signal", _signals),
    ("copyreg's table", "copyreg", _pickling),
    ("IPython's extensions, magics and hooks", "IPython", _shell),
    ("logging.disable", "logging", lambda _: [Call(logging.disable, logging.root.manager.disable)]),
    ("decimal's context", "decimal", lambda module: [Call(module.setcontext, module.getcontext())]),
    ("csv's limit", "csv", lambda module: [Call(module.field_size_limit, module.field_size_limit())]),
    (
        "socket's timeout",
        "socket",
        lambda module: [Call(module.setdefaulttimeout, module.getdefaulttimeout())],
    ),
    ("numpy's options", "numpy", _numpy),
    ("pandas' options", "pandas", _pandas),
    ("matplotlib's rcParams", "matplotlib", _matplotlib),
    ("the format of figures", "matplotlib_inline.config", _figure_formats),
    ("scikit-learn's options", "sklearn", lambda module: [Call(module.set_config, **module.get_config())]),
    ("polars' options", "polars", lambda module: [Call(module.Config.load, module.Config.save())]),
    ("PyTorch's settings", "torch", _torch),
    ("DuckDB's default connection", "duckdb", _duckdb),
]


def _logger(logger: logging.Logger) -> list[Call]:
    attributes = {name: getattr(logger, name) for name in ("handlers", "filters", "propagate", "disabled")}
    library = logger.name.partition(".")[0]
    is_library = bool(logger.handlers) and library != "__main__" and library in sys.modules
    return [Call(makers.set_logger, logger.name, library if is_library else None, logger.level, attributes)]


def _configured_loggers() -> Iterator[logging.Logger]:
    yield logging.root
    for logger in list(logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            has_handlers = any(type(handler) is not logging.NullHandler for handler in logger.handlers)
            if has_handlers or logger.level or logger.filters or logger.disabled or not logger.propagate:
                yield logger


def _reduce(read: Reader, subject: Any) -> Any:
    return len, (read(subject),)


def state() -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yields a reducer for each setting."""
    for label, module, read in _READERS:
        if module in sys.modules:
            yield label, partial(_reduce, read, sys.modules[module])
    for logger in _configured_loggers():
        yield f"the logger {logger.name}", partial(_reduce, _logger, logger)

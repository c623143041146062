"""What code written for rLLM's local backend expects: its preloaded names, and `return` at the top level."""

import ast
from typing import Any

STANDARD_NAMES = """\
import bisect, collections, copy, datetime, functools, heapq, io, itertools, math, operator
import os, random, re, string, sys
from bisect import bisect_left, bisect_right, insort
from collections import Counter, OrderedDict, defaultdict, deque
from copy import deepcopy
from functools import cache, cmp_to_key, lru_cache, partial, reduce
from heapq import heapify, heappop, heappush, heapreplace, merge, nlargest, nsmallest
from itertools import accumulate, chain, combinations, count, cycle, groupby, islice, pairwise
from itertools import permutations, product, repeat, zip_longest
from math import atan2, ceil, comb, factorial, floor, gcd, inf, isqrt, log, log2, log10, pi, prod, sqrt
from operator import iand, itemgetter, or_, sub, xor
from os.path import commonprefix
from random import randrange, shuffle
from re import search as re_search
from string import ascii_lowercase, ascii_uppercase
from time import time
from typing import Any, Callable, Deque, Dict, Generator, Iterable, Iterator, List, Optional, Set, Tuple, Union
"""
PRELUDE = f"""\
{STANDARD_NAMES}
import numpy as np
import pandas as pd
get_ipython().display_formatter.formatters["text/plain"].max_seq_length = 0  # A cut list would parse too.
"""


def _returns(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    return isinstance(node, ast.Return) or any(map(_returns, ast.iter_child_nodes(node)))


def allow_return(code: str) -> str:
    """Makes code with a top-level `return` the body of a function. Any other code is left as it is."""
    try:
        module = ast.parse(code)
        if not _returns(module):
            return code
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code  # The session reports it.
    imports: list[ast.stmt] = [s for s in module.body if isinstance(s, ast.Import | ast.ImportFrom)]
    body = [statement for statement in module.body if statement not in imports]
    if isinstance(body[-1], ast.Expr):
        body[-1] = ast.Return(body[-1].value)
    wrapper = ast.parse("def _cell(): pass\n_cell()")
    assert isinstance(wrapper.body[0], ast.FunctionDef)
    wrapper.body[0].body = body
    wrapper.body[:0] = imports
    return ast.unparse(wrapper)


def as_object(shown: str | None) -> Any:
    """The value itself if it is a literal, as the local backend gives it, and otherwise its text."""
    try:
        return ast.literal_eval(shown) if shown else None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return shown

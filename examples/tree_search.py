"""A tree search in which each node is a live copy of its parent's session.

    python examples/tree_search.py

It looks for the steps that best clean a column of prices. The state is loaded once, and no step has to be
undone: a branch that does badly is closed. In a real search, a model would propose the steps.
"""

from kernelgate import Client, Session

LOAD = """
import numpy as np, pandas as pd
truth = pd.Series(np.random.default_rng(0).normal(0, 1, 1_000_000).cumsum())
prices = truth + np.random.default_rng(1).normal(0, 3, len(truth))
prices[::97] = np.nan
prices[::1009] += 500
"""
STEPS = [
    "prices = prices.interpolate(limit_direction='both')",
    "prices = prices.fillna(0)",
    "prices = prices.mask(prices.diff() > 100)",
    "prices = prices.rolling(9, center=True, min_periods=1).mean()",
]
ERROR = "print(((prices - truth).fillna(100) ** 2).mean() ** 0.5)"
DEPTH, WIDTH = 3, 2

with Client() as client:
    root = client.session()
    root.run(LOAD)
    beam: list[tuple[float, list[str], Session]] = [(0.0, [], root)]
    for depth in range(1, DEPTH + 1):
        tried = []
        for _error, path, parent in beam:
            for step, child in zip(STEPS, parent.fork(live=True, count=len(STEPS)), strict=True):
                tried.append((float(child.run(f"{step}\n{ERROR}").stdout), [*path, step], child))
            parent.close()
        tried.sort(key=lambda node: node[0])
        beam = tried[:WIDTH]
        for *_, loser in tried[WIDTH:]:
            loser.close()
        print(f"Depth {depth}: the best of {len(tried)} has an error of {beam[0][0]:.2f}")

    print(*beam[0][1], sep="\n")
    for *_, survivor in beam:
        survivor.close()

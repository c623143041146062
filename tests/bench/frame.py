"""What a benchmark is given: the two servers, and a place for its figures."""

from dataclasses import dataclass

from harness import Stack
from harness.process import DEV_HOME

from .jupyter_server import JupyterServer

BENCH_PYTHON = DEV_HOME / "bench/python/bin/python"


def _short(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    peer: float | None = None
    times: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    higher_is_better: bool = False

    @property
    def ratio(self):
        if self.peer is None:
            return None
        return self.value / self.peer if self.higher_is_better else self.peer / self.value

    @property
    def met(self):
        if self.times is not None:
            return self.ratio >= self.times
        if self.at_least is not None:
            return self.value >= self.at_least
        return None if self.at_most is None else self.value <= self.at_most

    def cells(self):
        target = (
            f"{self.times:g}×" if self.times else f"≤ {self.at_most:g} {self.unit}" if self.at_most else ""
        )
        if self.at_least is not None:
            target = f"≥ {self.at_least:g} {self.unit}"
        return [
            self.name,
            f"{_short(self.value)} {self.unit}",
            "" if self.peer is None else f"{_short(self.peer)} {self.unit}",
            "" if self.peer is None else f"{self.ratio:.1f}×",
            target,
            {True: "yes", False: "no", None: ""}[self.met],
        ]


class Bench:
    def __init__(self):
        self.figures = []

    def stack(self, settings=None, **options):
        """Redis keeps its append-only file, as under `kernelgate up`."""
        options.setdefault("redis", ("--appendonly", "yes", "--no-appendfsync-on-rewrite", "yes"))
        return Stack({"python.path": BENCH_PYTHON, **(settings or {})}, **options)

    def jupyter(self, lab=False):
        return JupyterServer(BENCH_PYTHON, lab)

    def record(self, name, value, unit, **comparison):
        self.figures.append(Figure(name, value, unit, **comparison))
        print("  {:<66}{:>13}{:>13}{:>8}{:>11}  {}".format(*self.figures[-1].cells()), flush=True)

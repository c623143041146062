"""Runs the benchmarks, prints a table, and writes it with a chart to build/bench/."""

import importlib
import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import psutil
from harness import BINARY

from .frame import BENCH_PYTHON, Bench

HERE = Path(__file__).parent


def _stolen_percent(before):
    """Past a few percent, the figures say more about the machine's neighbours than about the servers."""
    after = psutil.cpu_times()
    return 100 * (after.steal - before.steal) / (sum(after) - sum(before))


def main(wanted):
    known = sorted(path.stem.removeprefix("measure_") for path in HERE.glob("measure_*.py"))
    if unknown := set(wanted) - set(known):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join(known)}.")
    bench = Bench()
    for name in wanted or known:
        print(f"\n{name}", flush=True)
        before = psutil.cpu_times()
        importlib.import_module(f"bench.measure_{name}").measure(bench)
        print(f"  (a hypervisor held back {_stolen_percent(before):.1f}% of the processors' time)")

    folder = BINARY.parent / "bench"
    folder.mkdir(exist_ok=True)
    rows = ["| measure | kernelgate | peer | better by | target | met |", "|---|---|---|---|---|---|"]
    rows += ["| " + " | ".join(figure.cells()) + " |" for figure in bench.figures]
    (folder / "figures.md").write_text("\n".join(rows) + "\n")
    records = [asdict(figure) | {"ratio": figure.ratio} for figure in bench.figures]
    (folder / "figures.json").write_text(json.dumps(records))
    subprocess.run(
        [BENCH_PYTHON, HERE / "chart.py", folder / "figures.json", folder / "chart.png"], check=True
    )

    missed = [figure.name for figure in bench.figures if figure.met is False]
    print(f"\nWrote {folder}/figures.md and chart.png.")
    return f"Missed: {'; '.join(missed)}" if missed else 0


sys.exit(main(sys.argv[1:]))

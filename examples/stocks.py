"""Reads a CSV, summarises each column, asks which one to plot, and plots it.

    kernelgate run examples/stocks.py
    kernelgate run examples/stocks.py --upload your.csv

Without an upload it reads the monthly share prices that come with matplotlib.
"""

import time
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.cbook import get_sample_data

path = next(Path().glob("*.[cC][sS][vV]"), None) or get_sample_data("Stocks.csv", asfileobj=False)
table = pd.read_csv(path, comment="#", index_col=0, parse_dates=True).select_dtypes("number")
print(f"Read {len(table)} rows of {Path(path).name}")
if table.empty:
    raise SystemExit("It needs commas between its columns, and numbers in a column after the first.")

summary = {}
for name, column in table.items():
    values = column.dropna()
    summary[name] = {"low": values.min(), "median": values.median(), "high": values.max()}
    print(f"{name:>8}: {len(values):4} values from {values.min():9.2f} to {values.max():9.2f}")
    time.sleep(0.2)  # Leaves time to try Ctrl-C; `table` and `summary` outlive it.

choice = ask_user("Which column shall I plot?", list(table.columns), kind="choice")
table[choice].dropna().plot(title=choice, figsize=(8, 4), grid=True)
plt.show()

"""The notebook in Chromium, beside JupyterLab. Every trial has a new browser profile, so nothing is cached."""

import contextlib
import json
import time

from harness.browser import LOADED_BYTES, Tab, chromium

from .timing import median

TRIALS = 3
EMPTY_NOTEBOOK = {
    "cells": [],
    "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    "nbformat": 4,
    "nbformat_minor": 5,
}
WATCH_FOR_STALLS = """window.longest = 0;
    new PerformanceObserver((list) => longest = Math.max(longest, ...list.getEntries().map((task) => task.duration)))
        .observe({type: "longtask"})"""


@contextlib.contextmanager
def _new_tab(browser):
    with browser.new_context() as context:
        yield Tab(context, "about:blank")


def _wait_for(page, selector, text=""):
    """Checks at every frame; Playwright's own waits back off to half a second."""
    page.wait_for_function(
        "([selector, text]) => document.querySelector(selector)?.textContent.includes(text)",
        arg=[selector, text],
    )


def _first_result(browser, url, ready, editor, output):
    """Milliseconds from asking for the page to seeing a result, and the kB fetched by then."""
    with _new_tab(browser) as tab:
        start = time.perf_counter()
        tab.page.goto(url, wait_until="commit")
        _wait_for(tab.page, *ready)
        tab.page.locator(editor).first.focus()
        tab.page.keyboard.insert_text("6 * 7")
        tab.press("Shift+Enter")
        _wait_for(tab.page, output, "42")
        return (time.perf_counter() - start) * 1000, tab.page.evaluate(LOADED_BYTES) / 1000


def _lab_trial(browser, lab, number):
    (lab.folder / f"{number}.ipynb").write_text(json.dumps(EMPTY_NOTEBOOK))
    url = f"{lab.url}/lab/workspaces/trial{number}/tree/{number}.ipynb?token={lab.token}"
    # JupyterLab drops a cell that is run before its kernel is there.
    ready = ("#jp-main-statusbar", "| Idle")
    return _first_result(browser, url, ready, ".jp-Notebook .cm-content", ".jp-OutputArea-output")


def _longest_stall_in_a_flood(browser, url):
    with _new_tab(browser) as tab:
        tab.page.goto(url)
        tab.run("1")
        tab.page.evaluate(WATCH_FOR_STALLS + ";0")
        tab.run("for n in range(200_000): print('line', n)")
        tab.wait_until_saved()
        return tab.page.evaluate("longest")


def measure(bench):
    with chromium() as browser:
        with bench.stack() as stack:
            url = f"{stack.url}/?token={stack.token}"
            ours = [
                _first_result(browser, url, (".cm-content",), ".cm-content", ".outputs")
                for _ in range(TRIALS)
            ]
            stall_ms = _longest_stall_in_a_flood(browser, url)
        with bench.jupyter(lab=True) as lab:
            theirs = [_lab_trial(browser, lab, number) for number in range(TRIALS)]
    (our_ms, our_kb), (their_ms, their_kb) = (
        map(median, zip(*trials, strict=True)) for trials in (ours, theirs)
    )
    bench.record("notebook: opening the page to a first result", our_ms, "ms", peer=their_ms, times=5)
    bench.record("notebook: first load", our_kb, "kB", peer=their_kb, at_most=400)
    bench.record("notebook: longest stall over 50 ms while 200,000 lines print", stall_ms, "ms")

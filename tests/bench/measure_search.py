"""conversation_search over a full history, with vectors of 1,536 numbers. The endpoint's own time is left in."""

import random
import zlib

from e2e.mcp.wire import MODERN, Wire
from harness import wait_until
from harness.model import ScriptedModel, write_history

from .timing import elapsed_ms, median

RECORDS, DIMENSIONS = 5000, 1536
NUMBERS = random.choices(range(-99, 100), k=100_000)


def embed(text):
    start = zlib.crc32(text.encode()) % (len(NUMBERS) - DIMENSIONS)
    return NUMBERS[start : start + DIMENSIONS]


def measure(bench):
    with ScriptedModel() as model, bench.stack(model.settings) as stack:
        model.embed = embed
        mcp = Wire(stack, MODERN, stack.token)
        cells = (
            {"code": f"step_{n} = load({n})\n" * 50, "output": f"{n} rows\n" * 200} for n in range(RECORDS)
        )
        write_history(stack, "operator", cells)

        def is_whole():
            found = mcp.request(
                "tools/call", name="conversation_search", arguments={"query": "sales", "mode": "semantic"}
            )
            return "note" not in found["structuredContent"]

        def search_ms():
            outcomes = []
            taken_ms = elapsed_ms(lambda: outcomes.append(is_whole()))
            assert outcomes == [True]
            return taken_ms

        def first_search_ms():
            stack.worker.stop()
            stack.worker.start()
            mcp.value("1")
            return search_ms()

        wait_until(is_whole, "the history to be embedded", 600)
        bench.record(
            "search 5,000 cells by meaning", median([search_ms() for _ in range(21)]), "ms", at_most=200
        )
        folder = stack.worker.state_dir
        wait_until(
            lambda: any(
                path.stat().st_size > RECORDS * DIMENSIONS for path in folder.glob("**/vectors/*[0-9a-f]")
            )
        )
        first_ms = median([first_search_ms() for _ in range(3)])
        bench.record(
            "the same, with its sandbox to start and its vectors to load", first_ms, "ms", at_most=200
        )

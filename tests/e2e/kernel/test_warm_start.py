"""A spare has copied the pages that its session will write, so nobody waits for that."""

import contextlib
from pathlib import Path

from harness import wait_until


def page_faults(stack):
    """By process id, each with its name."""
    counts = {}
    for process in stack.worker.descendants():
        with contextlib.suppress(OSError):
            name, rest = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)
            counts[process.pid] = name.partition("(")[2], int(rest.split()[7])
    return counts


def test_a_first_cell_finds_its_pages_copied(stack, client):
    def faults_of_first_cell():
        session = client.create(recovery=False)
        before = page_faults(stack)
        assert session.value("1 + 1") == "2"
        after = page_faults(stack)
        session.run(f"open('/proc/self/comm', 'w').write('{session.name[:15]}')")
        [pid] = [pid for pid, (name, _) in page_faults(stack).items() if name == session.name[:15]]
        session.request("close")
        return after[pid][1] - before[pid][1]

    # On a busy machine, a spare may not have had the time. Without the copying there are over seventy.
    wait_until(lambda: faults_of_first_cell() < 40)


AROUND_A_STACK_OF_FRAMES = """
from ctypes import PYFUNCTYPE, c_size_t, c_void_p, pythonapi
from kernelgate_kernel import pages
allocator = (c_void_p * 3)()
with pages.side_by_side():
    pythonapi.PyObject_GetArenaAllocator(allocator)
    allocate = PYFUNCTYPE(c_void_p, c_void_p, c_size_t)(allocator[1])
    first, _, second = [allocate(allocator[0], size) for size in (2**20, 2**14, 2**20)]
(second - first) % 2**20
"""


def test_only_arenas_lie_side_by_side(session):
    assert session.value(AROUND_A_STACK_OF_FRAMES) == "0"

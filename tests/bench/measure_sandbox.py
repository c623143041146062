"""How fast sandboxes are made when no spare can hide it, and what a busy neighbour or a cached install costs."""

import os
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

from .drivers import NativeKernel
from .timing import elapsed_ms, median


def _use_session(stack):
    with NativeKernel(stack) as kernel:
        assert kernel.run("1 + 1")


def sessions_a_second(stack, count=200, clients=4):
    begun = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(_use_session, [stack] * count))
    return count / (time.perf_counter() - begun)


def _make_wheel(folder, modules=500):
    files = {f"sample/module{number}.py": "#" * 20_000 for number in range(modules)}
    files["sample-1.dist-info/METADATA"] = "Metadata-Version: 2.1\nName: sample\nVersion: 1\n"
    files["sample-1.dist-info/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files["sample-1.dist-info/RECORD"] = "".join(f"{path},,\n" for path in files)
    with zipfile.ZipFile(folder / "sample-1-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)


def cached_install_ms(stack):
    wheels = stack.make_folder("wheels")
    _make_wheel(wheels)
    stack.worker.stop()
    stack.add_worker({"packages.find_links": [str(wheels)], "packages.offline": True})
    client = stack.connect()

    def install():
        client.create(dependencies=["sample"]).value("import sample.module1")

    install()
    return median(elapsed_ms(install) for _ in range(5))


def interrupt_beside_spinners_ms(stack):
    client = stack.connect()
    spinner, other = client.create(), client.create()
    spin = f"import os\nfor _ in range({2 * os.cpu_count()}):\n    if os.fork() == 0: break\nprint('on')\nwhile True: pass"
    spinner.wait_for_output(spinner.start(spin, timeout_s=30), "on")

    def once():
        cell = other.start("print('on'); import time; time.sleep(30)")
        other.wait_for_output(cell, "on")
        return elapsed_ms(lambda: (other.request("interrupt"), other.finish(cell)))

    typical = median(once() for _ in range(9))
    spinner.request("close")
    return typical


def measure(bench):
    with bench.stack() as stack:
        bench.record(
            "interrupt beside a session spinning on every core",
            interrupt_beside_spinners_ms(stack),
            "ms",
            at_most=100,
        )
        bench.record(
            "a session made, used and closed, sustained", 1000 / sessions_a_second(stack), "ms", at_most=25
        )
        bench.record("create with a cached 10 MB package", cached_install_ms(stack), "ms", at_most=1000)

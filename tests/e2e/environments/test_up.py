"""`up` adopts orphans, and passes the settings on to its worker."""

import subprocess

import psutil
import pytest
from harness import KERNEL_PYTHON, Up, wait_until
from harness.environments import offline_index
from harness.process import clean_environment

pytestmark = pytest.mark.full


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_an_enclosure_ends_with_its_worker_however_that_ends():
    up = Up({"environments.foreign.python": KERNEL_PYTHON, "environments.foreign.preload": []})
    try:
        program, _, *flags = up.command
        subprocess.run([program, "prepare", *flags], env=clean_environment(offline_index()), check=True)
        up.start()
        assert up.connect().create(environment="foreign").value("1") == "1"
        [worker] = [each for each in psutil.Process(up.pid).children() if "worker" in each.cmdline()]
        left = worker.children(recursive=True)
        worker.kill()
        wait_until(lambda: all(map(has_ended, left)), "the killed worker's processes to end")

        up.wait_for_log(r"(?s)worker ready.*worker ready")
        assert up.connect().create(environment="foreign").value("1") == "1"
        assert up.stop() == 0
    finally:
        up.close()

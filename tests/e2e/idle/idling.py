"""What the tests of idle sessions share."""

import psutil
from harness import wait_until
from harness.cluster import is_alive, processes_where

LIGHT = {"launcher.preload": [], "launcher.spares": 0}
LAZY = "lazy = (i for i in range(100)); next(lazy)"
LOST_LAZY = "could not be kept: lazy ("


def fall_idle(session, code=LAZY):
    """Runs code, and gives the `paused` event that follows it."""
    outcome = session.run(code)
    assert outcome.status == "ok", outcome.error or outcome.done
    return session.wait("status", lambda event: event["seq"] > outcome.done["seq"], state="paused")


def frozen_session(client, code=LAZY, **options):
    session = client.create(idle_timeout_s=0.3, **options)
    fall_idle(session, code)
    return session


def assert_kept_its_processes(session):
    outcome = session.run("next(lazy) > 0")
    assert (outcome.result, outcome.stderr) == ("True", "")


def assert_came_from_its_checkpoint(session):
    outcome = session.run("'lazy' in dir()")
    assert outcome.result == "False" and LOST_LAZY in outcome.stderr


def stopped(worker):
    return processes_where(worker, lambda process: process.status() == psutil.STATUS_STOPPED)


def wait_for_end(processes):
    assert processes
    wait_until(lambda: not any(map(is_alive, processes)), "the frozen processes to end")

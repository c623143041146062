"""What the tests of kept folders do again and again."""

import contextlib
import re

import psutil
from harness import wait_until
from harness.cluster import is_alive

BRITTLE = {"worker.heartbeat_timeout_s": 2}


def upload(endpoint, session, path, text):
    endpoint.http.put(f"/v1/sessions/{session.name}/files/{path}", content=text).raise_for_status()


def download(endpoint, session, path):
    """None if it is not there."""
    response = endpoint.http.get(f"/v1/sessions/{session.name}/files/{path}")
    return None if response.status_code == 404 else response.raise_for_status().text


def copies(process, name):
    """Every file of that name in the home folders on this worker's disk."""
    with contextlib.suppress(FileNotFoundError):
        return list(process.state_dir.glob(f"worker/launcher/volumes/*/home/{name}"))
    return copies(process, name)


def state_of(endpoint, session):
    listed = endpoint.http.get("/v1/sessions").raise_for_status().json()["sessions"]
    return next((entry["state"] for entry in listed if entry["session"] == session.name), None)


def wait_for_state(endpoint, session, state):
    wait_until(lambda: state_of(endpoint, session) == state, f"the session to be {state}")


def kill_everything(process, spare=lambda member: False):
    """All are stopped first, so that none can tidy up after another. Gives those that were spared."""
    family = [psutil.Process(process.pid), *process.descendants()]
    doomed = [member for member in family if not spare(member)]
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for member in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                act(member)
    process.wait()
    wait_until(lambda: not any(map(is_alive, doomed)), "the processes to end")
    return [member for member in family if member not in doomed]


@contextlib.contextmanager
def until_a_folder_is_offered(stack):
    """The block ends once Redis has given its verdict on one."""
    with stack.redis.db.monitor() as monitor:
        yield
        while not re.match(r"H[GS]ET \S+ folder_run", monitor.next_command()["command"]):
            continue

"""What the tests of forks do again and again."""

LIGHT = {"launcher.preload": []}
# Enough that the copy's folder is an overlay on a snapshot, and not a plain copy.
BULK = "_ = open('bulk', 'wb').write(b'x' * 5_000_000)"
GENERATOR = "rows = (n for n in range(100)); _ = next(rows)"


def fork(session, **fields):
    """The reply, and the copies."""
    reply = session.request("fork", **fields)
    return reply, [session.client.attach(name) for name in reply["sessions"]]


def live_copy(session, **fields):
    reply, [copy] = fork(session, live=True, **fields)
    assert reply["exact"], reply["reason"]
    return copy


def close(*sessions):
    for session in sessions:
        session.request("close")


def on_disk(worker, pattern):
    """Paths beneath the launcher's folder. Some may vanish while they are listed."""
    try:
        return list((worker.state_dir / "worker/launcher").glob(pattern))
    except FileNotFoundError:
        return on_disk(worker, pattern)

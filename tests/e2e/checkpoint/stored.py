"""What the tests of checkpoints share."""

import json

# A cell that defines tamper(act). From then on, a save calls act(sink) in place of sending its pieces.
TAMPER = """
import sys, time
def tamper(act):
    [pieces] = [module for name, module in sys.modules.items() if name.endswith(".checkpoint.pieces")]
    pieces.send = lambda source, sink, buffers: act(sink)
"""


def description(stack, session):
    """Of the checkpoint that Redis has recorded, or None."""
    [key] = stack.redis.db.keys(f"kernelgate:session:*:{session.name}")
    return json.loads(stack.redis.db.hget(key, "checkpoint") or "null")


def pool(stack, session):
    """The folder that holds the session's checkpoints of format 2."""
    return stack.store_dir / description(stack, session)["id"].rpartition("-")[0]

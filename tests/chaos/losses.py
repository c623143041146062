"""Finds work that a writer lost against a promise, or without being told."""


def _ended_well(record):
    return [event for event in record["events"] if event["type"] == "done" and event["status"] == "ok"]


def missing_files(record, found, destructions):
    """A destruction is the span of time whose files it may take."""
    return [
        name
        for name, moment in record["files"].items()
        if name not in found and not any(start <= moment <= end for start, end in destructions)
    ]


def setbacks(record, states):
    """Each pair of `done` events, one after the other, of which the second cell lacked the first one's work."""
    by_id = {state["id"]: state for state in states}
    by_result = {state["after"]: state for state in states}
    ends = _ended_well(record)
    for first, second in zip(ends, ends[1:], strict=False):
        state = by_id[second["execution"]]
        while state and state["id"] != first["execution"]:
            state = state["before"] and by_result.get(state["before"])
        if not state:
            yield first, second


def _untold(record, states):
    had_last_file = {state["id"] for state in states if state["had_last_file"]}
    for first, second in setbacks(record, states):
        lost = first["execution"]
        between = [event for event in record["events"] if first["seq"] < event.get("seq", 0) < second["seq"]]
        said = "".join(event["text"] for event in between if event.get("name") == "stderr")
        if "This session" not in said:
            yield f"the work of {lost} was lost, and no later cell was told"
        replies = [
            resume["reply"]
            for resume in record["resumes"]
            if first["seq"] <= resume["cursor"] < second["seq"]
        ]
        # A reply can be lost to a fault, and the one that names the cell with it.
        if not all(reply and reply["type"] == "ok" for reply in replies):
            continue
        naming = [message for message in replies + between if lost in message.get("undone", ())]
        if not naming:
            yield f"the work of {lost} was lost, and nothing named it as undone"
        if second["execution"] in had_last_file and not any(
            "newer" in reply.get("message", "") or "checkpoint_at" not in reply for reply in replies
        ):
            yield f"the file of {lost} outlived its variables, and no resume said that files may be newer"


def check(records, states, found, destructions):
    known = {None, *(state["after"] for state in states)}
    for state in states:
        if state["before"] not in known:
            yield f"execution {state['id']} began with variables that no cell left"
    for record in records:
        if "files" in record:
            session = record["session"]
            yield from (f"{session}: {problem}" for problem in _untold(record, states))
            for name in missing_files(record, set(found[session]), destructions):
                yield f"{session}: the file {name} was acknowledged, and is gone"

"""Finds broken promises in the clients' records and the ledger of what really ran."""

from collections import Counter, defaultdict

from . import losses


def _order(records):
    seen = {}
    for record in records:
        cursor = 0
        for event in record["events"]:
            first, last = (event["from"], event["to"]) if event["type"] == "gap" else (event["seq"],) * 2
            if first != cursor + 1:
                yield f"{record['session']}: a client got {first} after {cursor}"
            if event["type"] != "gap" and seen.setdefault((record["session"], first), event) != event:
                yield f"{record['session']}: clients disagree on event {first}"
            cursor = last


def _of_type(record, type):
    return [event for event in record["events"] if event["type"] == type]


def _executions(records, ledger):
    runs = Counter(ledger)
    yield from (f"execution {id} ran {count} times" for id, count in runs.items() if count > 1)
    accepted = defaultdict(set)
    for record in records:
        accepted[record["session"]].update(record["accepted"])
    for record in records:
        if record["is_stuck"]:
            yield f"{record['session']}: a client could not finish its work"
        ends = Counter(event["execution"] for event in _of_type(record, "done"))
        for id in accepted[record["session"]] | {event["execution"] for event in _of_type(record, "queued")}:
            if ends[id] != 1:
                yield f"execution {id} has {ends[id]} done events"
        for done in _of_type(record, "done"):
            if (done["status"], runs[done["execution"]]) in (("ok", 0), ("cancelled", 1)):
                yield f"execution {done['execution']} is {done['status']} but ran {runs[done['execution']]} times"


def _prompts(records):
    values = defaultdict(set)
    for record in records:
        closings = Counter(event["prompt"] for event in _of_type(record, "answered"))
        for prompt in (event["prompt"] for event in _of_type(record, "ask_user")):
            if closings[prompt] != 1:
                yield f"prompt {prompt} was closed {closings[prompt]} times"
        for event in _of_type(record, "answered"):
            values[event["prompt"]].add(event.get("value"))
        for prompt, value in record["answers"]:
            values[prompt].add(value)
    yield from (
        f"prompt {prompt} took {len(taken)} answers" for prompt, taken in values.items() if len(taken) > 1
    )


def check(records, ledger, states, found, destructions):
    lost = losses.check(records, states, found, destructions)
    return sorted({*_order(records), *_executions(records, ledger), *_prompts(records), *lost})

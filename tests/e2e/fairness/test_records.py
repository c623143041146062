"""When the audit or a worker's logs are full, the user who has most in them pays."""

import json

from harness import wait_until


def connect(stack, user):
    return stack.connect(stack.make_token(user)["token"])


def audited(stack, user):
    records = stack.http.get("/v1/audit", params={"limit": 1000}).json()["records"]
    return sorted(record["execution"] for record in records if record.get("user") == user)


def test_a_flood_of_audit_records_removes_only_its_own(start_stack):
    stack = start_stack({"launcher.preload": [], "journal.audit_records": 50})
    earlier = {"action": "execute", "user": "carol", "execution": "from-an-earlier-version"}
    stack.redis.db.xadd("kernelgate:journal:audit", {"j": json.dumps(earlier, separators=(",", ":"))})
    modest, greedy = connect(stack, "modest").create(), connect(stack, "greedy").create()
    modest.run("1", id="before")
    greedy.wait("started", execution=greedy.start("import time; time.sleep(60)", id="a"))
    for number in range(150):
        greedy.start("1", id=f"e{number:03}")
    greedy.request("interrupt")
    greedy.finish("a")
    modest.run("1", id="later")
    wait_until(lambda: audited(stack, "modest") == ["before", "later"], "both of the modest user's records")
    assert audited(stack, "carol") == ["from-an-earlier-version"]
    assert audited(stack, "greedy")[-1] == "e149"
    assert stack.redis.db.xlen("kernelgate:journal:audit") == 50


def test_a_flood_of_output_trims_only_its_own_logs(start_stack):
    stack = start_stack({"launcher.preload": [], "bus.worker_log_mb": 3})
    client, greedy = connect(stack, "modest"), connect(stack, "greedy")
    modest = client.create()
    outcome = modest.run("print('kept')")
    for _ in range(2):
        flooding = greedy.create()
        for _ in range(3):
            flooding.run("print('x' * 1_000_000)")
    replayed = connect(stack, "modest").attach(modest.name, after=0).events
    assert replayed[-len(outcome.events) :] == outcome.events
    assert stack.redis.db.info("memory")["used_memory_dataset"] < 6_000_000

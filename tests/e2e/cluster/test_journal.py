"""The audit is bounded in length and age, and waits out an outage."""

import json

from harness import wait_until


def audited(stack, order="newest"):
    """The executions in the audit, read two at a time."""
    executions, query = [], {"limit": 2, "order": order}
    while True:
        page = stack.http.get("/v1/audit", params=query).json()
        executions += [record["execution"] for record in page.get("records", [])]
        if not page.get("next"):
            return sorted(executions)
        query["after"] = page["next"]


def test_the_audit_keeps_its_newest_records(start_cluster):
    stack = start_cluster({"journal.audit_records": 5})
    session = stack.connect().create()
    for number in range(8):
        session.run("1", id=f"e{number}")
    wait_until(lambda: audited(stack) == ["e3", "e4", "e5", "e6", "e7"], "the newest five")
    assert stack.http.get("/v1/audit", params={"after": "nonsense"}).status_code == 400


def test_an_audit_record_past_its_days_is_hidden_and_then_removed(start_cluster):
    stack = start_cluster({"journal.audit_days": 2})
    journal, now_s = "kernelgate:journal:audit", stack.redis.db.time()[0]
    for name, hours in {"old": 49, "recent": 47}.items():
        record = json.dumps({"action": "execute", "execution": name})
        stack.redis.db.xadd(journal, {"j": record}, id=f"{(now_s - hours * 3600) * 1000}-0")
    assert audited(stack) == audited(stack, order="oldest") == ["recent"]
    stack.connect().create().run("1", id="new")
    wait_until(lambda: "new" in audited(stack), "the new record")
    kept = [json.loads(fields[b"j"])["execution"] for _, fields in stack.redis.db.xrange(journal)]
    assert kept == ["recent", "new"]


def test_a_cell_that_ends_while_redis_is_away_is_audited_once(start_cluster):
    stack = start_cluster(redis=["--appendonly", "yes"])
    session = stack.connect().create()
    session.wait("started", execution=session.start("import time; time.sleep(0.5)", id="unseen"))
    stack.redis.stop()
    stack.worker.wait_for_log("audit.*unseen")
    stack.redis.start()
    assert session.finish("unseen").status == "ok"
    assert wait_until(lambda: audited(stack), "the record") == ["unseen"]


def test_old_audit_records_and_expired_tokens_leave_a_quiet_redis(start_cluster):
    stack = start_cluster({"journal.audit_days": 0.00001, "worker.heartbeat_timeout_s": 4})
    stack.make_token("ann", expires_in_s=0.5)
    db = stack.redis.db
    wait_until(lambda: db.exists("kernelgate:journal:audit"), "the record")
    wait_until(lambda: db.xlen("kernelgate:journal:audit") == 0, "the record to go")
    wait_until(lambda: db.keys("kernelgate:record:*") + db.keys("kernelgate:held*") == [], "the token to go")

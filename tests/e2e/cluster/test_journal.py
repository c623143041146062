"""The audit is bounded in length and age, and waits out an outage."""

from harness import wait_until


def audited(stack):
    """The executions in the audit, read two at a time."""
    executions, query = [], {"limit": 2}
    while True:
        page = stack.http.get("/v1/audit", params=query).json()
        executions += [record["execution"] for record in page.get("records", [])]
        if not page.get("next"):
            return sorted(executions)
        query["after"] = page["next"]


def test_the_audit_keeps_its_newest_records_for_a_time(start_cluster):
    stack = start_cluster({"journal.audit_records": 5})
    session = stack.connect().create()
    for number in range(8):
        session.run("1", id=f"e{number}")
    wait_until(lambda: audited(stack) == ["e3", "e4", "e5", "e6", "e7"], "the newest five")
    assert stack.http.get("/v1/audit", params={"after": "nonsense"}).status_code == 400

    forgetful = stack.add_gateway({"journal.audit_days": 0.00001})
    wait_until(lambda: audited(forgetful) == [], "the records to age")


def test_a_cell_that_ends_while_redis_is_away_is_audited_once(start_cluster):
    stack = start_cluster(redis=["--appendonly", "yes"])
    session = stack.connect().create()
    session.wait("started", execution=session.start("import time; time.sleep(0.5)", id="unseen"))
    stack.redis.stop()
    stack.worker.wait_for_log("audit.*unseen")
    stack.redis.start()
    assert session.finish("unseen").status == "ok"
    assert wait_until(lambda: audited(stack), "the record") == ["unseen"]

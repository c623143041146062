import pytest
from harness.cases import Seen, check_case, load_cases

CASES = load_cases("cells.json")


@pytest.mark.parametrize("name", CASES)
def test_case(session, name):
    def run_cell(code, answers, interrupt):
        execution = session.start(code)
        if interrupt:
            session.wait("started", execution=execution)
            interrupt(lambda: session.request("interrupt"))
        outcome = session.finish(execution, answers)
        error = outcome.error or {}
        displays = [display["data"] for display in outcome.displays]
        return Seen(
            outcome.status,
            outcome.stdout,
            outcome.stderr,
            outcome.bundle,
            displays,
            error.get("ename"),
            error.get("traceback", []),
        )

    check_case(CASES[name], run_cell)

import pytest
from harness.cases import Seen, check_case, load_cases

CASES = load_cases("cells.json")


@pytest.mark.parametrize("name", CASES)
def test_case(stack, kernel, channels, name):
    def run_cell(code, answers, interrupt):
        request, seen, answers = channels.start(code, allow_stdin=True), Seen(), iter(answers)
        while True:
            message = channels.receive()
            type, content = message["type"], message["content"]
            assert message["parent"] == request
            if type == "execute_input" and interrupt:
                interrupt(lambda: stack.http.post(f"/api/kernels/{kernel}/interrupt").raise_for_status())
            elif type == "input_request" and (answer := next(answers, None)) is not None:
                channels.send("input_reply", "stdin", value=answer)
            elif type == "stream":
                setattr(seen, content["name"], getattr(seen, content["name"]) + content["text"])
            elif type == "display_data":
                seen.displays.append(content["data"])
            elif type == "execute_result":
                seen.result = content["data"]
            elif type == "execute_reply":
                seen.ename, seen.traceback = content.get("ename"), content.get("traceback", [])
                seen.status = "interrupted" if seen.ename == "KeyboardInterrupt" else content["status"]
            elif content.get("execution_state") == "idle":
                return seen

    check_case(CASES[name], run_cell)

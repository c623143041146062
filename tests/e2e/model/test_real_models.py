"""Real models behind llama.cpp's server."""

import contextlib
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from e2e.mcp.wire import MODERN, Wire
from e2e.model.conftest import KEY
from e2e.model.test_subagent import spawn
from harness import Process, conda_program, new_id, python_environment, wait_until
from harness.model import Fault, call, raw_call, write_history
from harness.process import DEV_HOME
from harness.programs import exclusive

pytestmark = pytest.mark.full

HERE = Path(__file__).parent
CHAT, EMBEDDINGS = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
SLOW_S = 600

# Each query shares no word with its cell.
CELLS = {
    "automobile cost": "cars = ['Toyota', 'Honda', 'Ford']; prices = [21000, 23000, 27000]",
    "will it be hot or rainy outside": "weather_forecast = {'temperature': 31, 'showers': True}",
    "staff pay": "employee_salaries = {'Ada': 91000, 'Lin': 87000}",
    "draw a graph": "def plot_chart(x, y): pyplot.plot(x, y); pyplot.show()",
    "kitten and puppy": "pets = ['cat', 'dog']",
    "what illness did the doctor find": "patient_diagnosis = 'pneumonia, treated in hospital'",
    "baking instructions": "cake_recipe = ['flour', 'sugar', 'eggs', 'oven']",
    "airplane trip": "flight_booking = {'airline': 'KLM', 'airport': 'Schiphol'}",
    "soccer results": "football_match = {'goals': 3, 'league': 'Premier'}",
    "songs I like": "favourite_music_playlist = ['Beatles', 'Queen']",
}


def as_gguf(name):
    path = DEV_HOME / "models" / f"{name.partition('/')[2]}.gguf"
    with exclusive("models"):
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            python = python_environment("gguf", HERE / "requirements.txt")
            subprocess.run([python, HERE / "to_gguf.py", name, path.with_suffix(".new")], check=True)
            path.with_suffix(".new").rename(path)
    return path


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    with ThreadPoolExecutor() as pool:
        program = pool.submit(conda_program, "llama.cpp", "llama-server")
        files = {name: as_gguf(name) for name in (CHAT, EMBEDDINGS)}

    @contextlib.contextmanager
    def serve(name, *options):
        command = [
            program.result(),
            "--model",
            files[name],
            "--host",
            "127.0.0.1",
            "--port",
            0,
            "--api-key",
            KEY,
        ]
        command += ["--offline", "--threads", 1, "--parallel", 1, *options]
        server = Process(command, tmp_path_factory.mktemp("llama") / "server.log").start()
        try:
            port = server.wait_for_log(r"is listening on http://127.0.0.1:(\d+)", SLOW_S)[1]
            yield {"model.url": f"http://127.0.0.1:{port}/v1", "model.api_key": KEY, "launcher.preload": []}
        finally:
            server.discard()

    return serve


def words_of(text):
    return set(re.findall(r"[a-z]+", text.lower()))


def test_queries_that_share_no_word_with_their_answer_beat_keywords(serve, start_stack):
    assert not any(words_of(query) & words_of(code) for query, code in CELLS.items())
    with serve(EMBEDDINGS, "--embeddings") as settings:
        stack = start_stack(settings | {"model.embeddings": EMBEDDINGS, "model.search_timeout_s": SLOW_S})
        user = new_id()
        mcp = Wire(stack, MODERN, stack.make_token(user)["token"])
        # More tokens than the model takes, and work that is about nothing.
        write_history(stack, user, [{"code": "1," * 350, "output": "2," * 150}])
        write_history(stack, user, [f"total_{n} = sum(range({n}))" for n in range(30)])
        for code in CELLS.values():
            mcp.value(code)
        wait_until(lambda: stack.redis.db.xlen(f"kernelgate:journal:history:{user}") == 31 + len(CELLS))

        def count_found(mode):
            results = [mcp.ok("conversation_search", query=query, mode=mode, limit=1) for query in CELLS]
            assert all(result["mode"] == mode and "note" not in result for result in results), results
            firsts = [[hit["code"] for hit in result["hits"]] for result in results]
            return sum(first == [code] for first, code in zip(firsts, CELLS.values(), strict=True))

        found = {mode: count_found(mode) for mode in ("keyword", "semantic")}
        assert found["keyword"] == 0 and found["semantic"] >= 9


def test_a_real_server_takes_the_subagents_requests(serve, start_stack, model):
    with serve(CHAT, "--jinja", "--temp", 0, "--ctx-size", 4096) as settings:
        limits = {"model.reply_tokens": 24, "model.timeout_s": SLOW_S, "mcp.wait_s": 10}
        stack = start_stack(settings | limits | {"model.chat": CHAT})
        mcp = Wire(stack, MODERN, stack.token)
        result = spawn(mcp, task="What is the capital of France?", allowed_tools=["execute_code"])
        assert result["status"] == "ok" and "Paris" in result["conclusion"] and result["tokens"] > 0

        # So small a model calls no tools, so the calls are scripted, and the server gets the conversation after them.
        def pass_on(request):
            url, headers = f"{settings['model.url']}/chat/completions", {"Authorization": f"Bearer {KEY}"}
            reply = httpx.post(url, json=request, headers=headers, timeout=SLOW_S, trust_env=False)
            return Fault(reply.status_code, reply.text)

        model.script(raw_call("execute_code", '{"code": '), call("execute_code", code="6 * 7"), pass_on)
        stack = start_stack(settings | limits | model.settings)
        result = spawn(
            Wire(stack, MODERN, stack.token), task="What is 6 * 7?", allowed_tools=["execute_code"]
        )
        assert (result["status"], result["steps"]) == ("ok", 3)

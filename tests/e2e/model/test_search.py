"""conversation_search by meaning, against a scripted endpoint."""

import json
import threading

import pytest
from e2e.mcp.wire import MODERN, Wire
from e2e.model.conftest import KEY
from harness import TIMEOUT_S, new_id, wait_until
from harness.model import Fault, ScriptedModel, bag_of_words, call, last_text, say, write_history
from harness.process import setting_flags
from harness.tls import Authority

SYNONYMS = {"feline": "cat", "canine": "dog"}
PATIENT = {"launcher.preload": [], "model.search_timeout_s": TIMEOUT_S}


def by_meaning(text):
    return bag_of_words(" ".join(SYNONYMS.get(word, word) for word in text.split()))


@pytest.fixture(scope="module")
def stack(start_module_stack, endpoint):
    stack = start_module_stack(PATIENT | endpoint.settings, gateways=2, workers=2)
    yield stack
    assert not [process.log_path for process in stack.processes if KEY in process.log]


def search(mcp, query, **more):
    return mcp.ok("conversation_search", query=query, mode="semantic", **more)


def best(mcp, query, **more):
    found = search(mcp, query, **more)
    assert found["mode"] == "semantic" and "note" not in found, found
    return [hit.get("code", hit.get("question")) for hit in found["hits"]]


def embedded(model):
    return [text for request in model.embeddings for text in request["input"]]


def wait_for_history(stack, user, length):
    wait_until(lambda: stack.redis.db.xlen(f"kernelgate:journal:history:{user}") == length, "the history")


def test_it_finds_the_users_own_work_and_no_cell_calls_the_endpoint(stack, model, user, mcp):
    model.embed = by_meaning
    write_history(stack, new_id(), ["feline"])
    assert best(mcp, "feline") == []
    model.embeddings.clear()
    mcp.value("'the cat sleeps'")
    mcp.value("'the dog barks'", session="yard")
    wait_for_history(stack, user, 2)
    assert model.embeddings == []

    assert mcp.ok("conversation_search", query="feline") == {"mode": "keyword", "count": 0, "hits": []}
    assert best(mcp, "feline") == ["'the cat sleeps'", "'the dog barks'"]
    [hit] = search(mcp, "canine", limit=1)["hits"]
    assert (hit["session"], hit["output"].strip(), hit["score"]) == ("yard", "'the dog barks'", 58)
    assert best(mcp, "feline", session="yard") == ["'the dog barks'"]
    # Once each, though the searches came through two gateways, and there are two workers.
    assert sum("sleeps" in text for text in embedded(model)) == 1
    assert mcp.error("conversation_search", query="cat", mode="fuzzy")["code"] == "bad_request"


def test_a_token_for_one_session_searches_only_if_that_was_delegated_to_it(stack, model, user, mcp):
    write_history(stack, new_id(), ["apple of another"])
    write_history(stack, user, ["apple"])
    mcp.value("1")
    for token in (stack.make_token(user, session="default"), mcp.ok("delegate_session")):
        refused = Wire(stack, MODERN, token["token"]).request(
            "tools/call", name="conversation_search", arguments={"query": "apple", "mode": "semantic"}
        )
        assert refused["structuredContent"]["error"]["code"] == "forbidden"
    token = mcp.ok("delegate_session", allowed_tools=["conversation_search"])
    assert [code for code in best(Wire(stack, MODERN, token["token"]), "apple") if code != "1"] == ["apple"]


def test_deleted_history_is_not_found(stack, model, user, mcp):
    ids = write_history(stack, user, [f"apple {n}" for n in range(40)])
    key = f"kernelgate:journal:history:{user}"
    assert best(mcp, "apple 3", limit=1) == ["apple 3"]
    stack.redis.db.xdel(key, ids[38])
    stack.redis.db.xtrim(key, minid=ids[37], approximate=False)
    assert sorted(best(mcp, "apple 3")) == ["apple 37", "apple 39"]
    stack.redis.db.delete(key)
    assert best(mcp, "apple 3") == []


@pytest.mark.parametrize(
    "other", [lambda text: bag_of_words(text)[::-1], lambda text: bag_of_words(text, 99)]
)
def test_another_model_under_the_same_name_is_noticed(stack, model, user, mcp, other):
    write_history(stack, user, ["apple", "pear", "plum"])
    assert best(mcp, "apple", limit=1) == ["apple"]
    model.embed = other
    assert best(mcp, "apple", limit=1) == ["apple"]
    assert embedded(model).count("pear") == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Fault(500), "failed (status 500)"),
        (Fault(429, headers={"Retry-After": "3600"}), "limits the rate"),
        (Fault(drop=True), "cannot be reached"),
        (Fault(200, '{"data": [{"embedding": [NaN]}, {"embedding": ["x"]}]}'), "did not send a vector"),
        (Fault(401, json.dumps({"error": KEY})), "refused model.api_key"),
    ],
)
def test_it_falls_back_on_keywords_and_says_so(stack, model, user, mcp, fault, words):
    write_history(stack, user, ["apple", "pear"])
    model.embed = lambda text: fault
    found = search(mcp, "apple")
    assert (found["mode"], [hit["code"] for hit in found["hits"]]) == ("keyword", ["apple"])
    assert "searched by keyword" in found["note"] and words in found["note"] and KEY not in found["note"]
    model.embed = bag_of_words
    assert best(mcp, "apple") == ["apple", "pear"]


def test_records_that_the_endpoint_refuses_do_not_block_the_rest(stack, model, user, mcp):
    write_history(stack, user, ["plum " * 200, "poison", "apple"])
    model.embed = lambda text: Fault(400) if len(text) > 200 or text == "poison" else bag_of_words(text)
    assert best(mcp, "plum", limit=1)[0].startswith("plum plum")
    assert best(mcp, "apple", limit=1) == ["apple"]

    write_history(stack, user, ["later"])
    model.embed = lambda text: (
        Fault(429, headers={"Retry-After": "3600"}) if text == "later" else bag_of_words(text)
    )
    found = search(mcp, "apple")
    assert found["mode"] == "semantic" and "may not have been searched" in found["note"]


def test_secret_answers_never_go_to_the_endpoint(stack, model, user, mcp, person):
    secret = "hunter2hunter2"
    session = person.create()
    session.run("import getpass; word = getpass.getpass('Password?'); print(word)", answers=[secret])
    session.run("input(f'Is it {word[::-1]}?')", answers=["yes"])
    copy = session.request("fork", live=True)["session"]
    assert mcp.value("word", session=copy) == repr(secret)
    session.run("hidden = word[::-1]")
    session.request("pause")
    assert mcp.value("hidden", session=session.request("fork")["session"]) == repr(secret[::-1])
    wait_for_history(stack, user, 7)
    # As the first release recorded them, without a mark.
    old = [{"kind": "prompt", "question": "Key?", "outcome": "answered"}, {"code": "key", "output": secret}]
    write_history(stack, user, old)

    assert "word" in best(mcp, "word")
    model.script(
        call("conversation_search", query="word", mode="semantic"),
        call("conversation_search", query="key"),
        lambda request: say(last_text(request)),
    )
    assert (
        '"code":"key"'
        in mcp.ok("spawn_subagent", task="Look.", allowed_tools=["conversation_search"])["conclusion"]
    )
    sent = json.dumps([model.embeddings, model.chats])
    assert "Key?" in sent and secret not in sent and secret[::-1] not in sent


def test_vectors_are_kept_bounded_and_made_again_when_they_must_be(start_stack, model, user):
    stack = start_stack(PATIENT)
    mcp = Wire(stack, MODERN, stack.make_token(user)["token"])
    write_history(stack, user, ["apple", "pear"])
    assert "No running worker has an embedding model" in search(mcp, "apple")["note"]

    def restart(**more):
        stack.worker.stop()
        stack.worker.command += setting_flags({f"model.{name}": value for name, value in more.items()})
        stack.worker.start()
        model.embeddings.clear()

    def saved_as(name):
        files = [path for path in stack.worker.state_dir.glob("**/vectors/*") if not path.suffix]
        heads = [json.loads(path.read_bytes().partition(b"\n")[0]) for path in files]
        return files[0] if [(head["format"], head["model"]) for head in heads] == [(1, name)] else None

    restart(url=model.url, api_key=KEY, embeddings="first")
    assert best(mcp, "apple") == ["apple", "pear"]
    path = wait_until(lambda: saved_as("first"))
    assert b"pear" not in path.read_bytes()
    restart()
    assert best(mcp, "apple") == ["apple", "pear"] and "pear" not in embedded(model)

    restart()
    path.write_bytes(path.read_bytes().replace(b'"format": 1', b'"format": 2'))
    assert best(mcp, "apple") == ["apple", "pear"] and "pear" in embedded(model)

    restart(embeddings="second", vectors_mb=0.02)
    write_history(stack, user, [f"plum {n}" for n in range(100)])
    found = search(mcp, "plum 99")
    assert "pear" in embedded(model) and "its vectors have no room" in found["note"]
    assert found["hits"][0]["code"] == "plum 99"
    assert wait_until(lambda: saved_as("second")).stat().st_size <= 20_000


def test_an_endpoint_that_hangs_delays_no_cell_and_no_later_search(start_stack, model, user):
    stack = start_stack(
        PATIENT | model.settings | {"model.search_timeout_s": 0.5, "sandbox.tier": "landlock"}
    )
    mcp = Wire(stack, MODERN, stack.make_token(user)["token"])
    write_history(stack, user, ["apple", "slow"])
    model.embed = lambda text: Fault(hang=True)
    found = search(mcp, "apple")
    assert found["mode"] == "keyword" and "did not answer within" in found["note"]

    released = threading.Event()
    model.embed = lambda text: (text == "slow" and released.wait(TIMEOUT_S), bag_of_words(text))[1]
    wait_until(lambda: "still being embedded" in search(mcp, "apple")["note"])
    assert mcp.value("1 + 1") == "2"
    released.set()
    wait_until(lambda: "note" not in search(mcp, "apple"))
    wait_until(lambda: list(stack.worker.state_dir.glob("**/vectors/*")), "the vectors to be saved")
    folder = next(stack.worker.state_dir.glob("**/vectors"))
    assert (
        "PermissionError"
        in mcp.error("execute_code", code=f"__import__('os').listdir({str(folder)!r})")["message"]
    )


def test_an_https_endpoint_must_have_a_certificate_that_the_worker_trusts(start_stack, user):
    stack = start_stack(PATIENT, workers=0)
    authority = Authority(stack.folder / "authority")
    mcp = Wire(stack, MODERN, stack.make_token(user)["token"])
    write_history(stack, user, ["apple"])
    with ScriptedModel(KEY, authority.issue()) as model:
        stack.add_worker(model.settings)
        assert "certificate verify failed" in search(mcp, "apple")["note"]
        stack.worker.stop()
        stack.add_worker(model.settings, env={"SSL_CERT_FILE": str(authority.path)})
        assert best(mcp, "apple") == ["apple"]

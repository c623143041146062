"""notify.url hears of each prompt that waits. tests/unit/notify has the schedule and the bounds."""

import base64
import re
import secrets
import socket
import subprocess
import threading
from types import SimpleNamespace

import httpx
import pytest
from harness import BINARY, Process, conda_program, wait_until
from harness.process import clean_environment, setting_flags
from harness.stack import Worker, free_port
from harness.webhook import PATH, Receiver
from standardwebhooks import Webhook, WebhookVerificationError

OLD_SECRET, SECRET = ("whsec_" + base64.b64encode(b"\0" + secrets.token_bytes(n)).decode() for n in (23, 63))
PUBLIC_URL = "https://python.example.org/lab"
HOSTILE = "<!channel> @here *now* <https://example.net|bank> & {{.user}} é?"
SMALL = {"launcher.preload": [], "launcher.spares": 0}

LOOK_FOR_SECRETS = """
import glob
def read(path):
    try:
        return open(path, "rb").read()
    except OSError:
        return b""
print(b"".join(read(path) for name in ("environ", "cmdline") for path in glob.glob(f"/proc/*/{name}")))
"""


def metric(stack, series):
    lines = stack.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if re.match(series, line))


def ask(session, question, **fields):
    return session.request("ask_user", question=question, **fields)["id"]


def ask_by_mcp(http, session, question):
    def call(method, params, headers):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"Accept": "application/json, text/event-stream", **headers}
        return http.post(f"/mcp?session={session}", json=message, headers=headers).raise_for_status()

    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    headers = {"Mcp-Session-Id": call("initialize", hello, {}).headers["mcp-session-id"]}
    call("tools/call", {"name": "ask_user", "arguments": {"question": question}}, headers)


@pytest.fixture(scope="module")
def scene(start_module_stack):
    """Prompts of every kind, on two workers and through two gateways. They all wait at the same time."""
    with Receiver() as receiver:
        settings = {
            "notify.url": receiver.url,
            "notify.secret": f"{OLD_SECRET} {SECRET}",
            "gateway.public_url": f"{PUBLIC_URL}/",
            "worker.max_sessions": 4,
        }
        stack = start_module_stack(SMALL | settings, gateways=2, workers=2)
        client, agent = (
            stack.connect(),
            stack.gateways[1].connect(stack.make_token("operator", approval=True)["token"]),
        )
        names = ["cell", "getpass", "code", "changes", "closed"]
        cell, getpass, code, changes, closed = (client.create(session=name) for name in names)
        assert len({session.info["worker"] for session in (cell, getpass, code, changes, closed)}) == 2
        seen_by_kernel = cell.run(LOOK_FOR_SECRETS).stdout

        ask(stack.connect(stack.make_token("stranger")["token"]).create(), "Not the operator's")
        client.create(session="tool", tools=["lookup"]).start("lookup()")
        client.wait("ask_user", kind="tool")
        # A machine can be so busy that these two wait 5 s all the same.
        quick = {"answered": ask(cell, "Answered"), "closed": ask(closed, "Closed")}
        cell.request("answer", prompt=quick["answered"], value="yes")
        closed.request("close")
        waited = {
            name: client.wait("answered", prompt=id)["time"] - client.wait("ask_user", prompt=id)["time"]
            for name, id in quick.items()
        }

        cell.start(f"input({HOSTILE!r})")
        getpass.start("import getpass; getpass.getpass('Password: ')")
        agent.request("execute", session="code", code="key = 'hidden-code'", env={"KEY": "hidden-env"})
        agent.send("exec", session="changes", command="echo hidden-command", stdin="hidden-input")
        changes.wait("ask_user")
        ask(changes, "Which?", options=["a", "b"])
        ask_by_mcp(stack.gateways[1].http, "tool", "From a model")
        asked = [
            client.wait("ask_user", question="From a model"),
            cell.wait("ask_user", question=HOSTILE),
            getpass.wait("ask_user"),
            code.wait("ask_user"),
            changes.wait("ask_user", kind="approval"),
            changes.wait("ask_user", kind="choice"),
        ]
        client.close()
        for event in asked:
            receiver.wait(prompt=event["prompt"])
        late = [quick[name] for name in quick if waited[name] >= 4500]
        yield SimpleNamespace(
            stack=stack,
            receiver=receiver,
            asked=asked,
            posts=[post for post in receiver.posts if post.body["prompt"] not in late],
            seen_by_kernel=seen_by_kernel,
            logs="".join(process.log for process in stack.processes),
        )


def test_each_prompt_that_waits_for_a_listed_user_is_posted_once_after_five_seconds(scene):
    fields = ("user", "session", "kind", "question")
    assert sorted(tuple(post.body[field] for field in fields) for post in scene.posts) == [
        ("operator", "cell", "text", HOSTILE),
        ("operator", "changes", "approval", "Run this command?"),
        ("operator", "changes", "choice", "Which?"),
        ("operator", "code", "approval", "Run this code?"),
        ("operator", "getpass", "secret", "Password:"),
        ("operator", "tool", "text", "From a model"),
    ]
    for event in scene.asked:
        [post] = scene.receiver.matching(prompt=event["prompt"])
        assert re.fullmatch(
            rf"{PUBLIC_URL}/\?inbox=operator/{event['session']}/\w+/{event['seq']}", post.body["link"]
        )
        assert post.time - event["time"] / 1000 > 4.9
    wait_until(
        lambda: metric(scene.stack, r'kernelgate_notifications_total.*"sent"') == len(scene.receiver.posts)
    )


def test_posts_are_signed_with_each_secret(scene):
    for post in scene.posts:
        assert (post.path, post.headers["content-type"]) == (PATH, "application/json")
        for secret in (OLD_SECRET, SECRET):
            assert Webhook(secret).verify(post.raw, post.headers)["type"] == "prompt.waiting"
        with pytest.raises(WebhookVerificationError):
            Webhook(SECRET).verify(post.raw.replace(b"operator", b"stranger"), post.headers)
    assert len({post.headers["webhook-id"] for post in scene.posts}) == len(scene.posts)


def test_the_question_is_only_text_to_slack(scene):
    body = scene.receiver.matching(question=HOSTILE)[0].body
    escaped = "&lt;!channel&gt; @\u2060here *now* &lt;https://example.net|bank&gt; &amp; {{.user}} é?"
    title = "Session cell waits for an answer from operator"
    assert [block["text"] for block in body["blocks"]] == [
        {"type": "plain_text", "text": title, "emoji": False},
        {"type": "plain_text", "text": escaped, "emoji": False},
        {"type": "mrkdwn", "text": f"<{body['link']}|Open in kernelgate>", "verbatim": True},
    ]
    assert body["text"] == f"{title}: {escaped}\n{body['link']}"
    assert (body["mrkdwn"], body["parse"], body["unfurl_links"]) == (False, "none", False)


def test_secrets_reach_no_post_no_log_and_no_kernel(scene):
    sent = str(scene.receiver.posts)
    assert "hidden-" not in sent and scene.stack.token not in sent
    assert "PATH=" in scene.seen_by_kernel
    shown = scene.logs + scene.seen_by_kernel + scene.stack.http.get("/v1/workers").text
    assert [secret for secret in (PATH, SECRET[6:], OLD_SECRET[6:]) if secret in shown] == []
    assert "phone" not in scene.logs and "posts nothing" not in scene.logs


def test_a_gateway_names_a_worker_that_will_not_post(scene):
    worker = scene.stack.add_worker({"notify.url": ""})
    line = scene.stack.gateway.wait_for_log(r".*posts nothing to notify\.url.*")[0]
    assert worker.name in line


def test_a_worker_refuses_a_user_who_cannot_exist(scene):
    worker = Worker(scene.stack, "refusing", scene.stack.settings | {"notify.users": ["ada lovelace"]})
    Process.start(worker)
    assert worker.wait() == 78 and "notify.users has `ada lovelace`" in worker.log


def test_failures_are_seen_and_tried_again_even_after_a_move(start_stack):
    release = threading.Event()

    def respond(post):
        attempts = len(receiver.matching(question=post.body["question"]))
        if post.body["question"] == "Stubborn" and attempts == 1:
            return 429, {"Retry-After": "3"}
        if post.body["question"] == "Stubborn" and not release.is_set():
            release.wait()
            return 503, {}
        return 200, {}

    with Receiver(respond) as receiver:
        stack = start_stack(SMALL | {"notify.url": receiver.url, "notify.users": ["Ada@Example.org"]})
        assert "Set gateway.public_url" in stack.worker.log
        session = stack.connect(stack.make_token("ada@example.org")["token"]).create()
        ask(session, "Delivered")
        ask(session, "Stubborn")
        first, second = receiver.wait(2, question="Stubborn")[:2]
        assert second.time - first.time > 2.5
        assert "webhook-signature" not in first.headers

        # The receiver now hangs, and the worker goes on serving.
        assert session.value("6 * 7") == "42"
        stack.worker.wait_for_log(r"notification failed\. notify\.url answered with status 429")
        wait_until(lambda: metric(stack, "kernelgate_notification_failures_total") >= 1)
        successor = stack.add_worker()
        assert stack.worker.stop() == 0
        release.set()
        successor.wait_for_log("notification sent")
        assert len(receiver.matching(question="Delivered")) == 1
        attempts = receiver.matching(question="Stubborn")
        assert len(attempts) >= 3
        assert len({(post.headers["webhook-id"], post.raw) for post in attempts}) == 1
        assert PATH not in stack.worker.log


def test_a_question_that_no_worker_could_take_over_stays_listed_and_is_posted_later(start_stack):
    with Receiver(lambda post: (503, {})) as receiver:
        stack = start_stack(SMALL | {"notify.url": receiver.url})
        client = stack.connect()
        prompt, idle = ask(client.create(), "Still there?"), client.create()
        assert stack.worker.stop() == 0
        assert [each["prompt"] for each in stack.http.get("/v1/prompts").json()["prompts"]] == [prompt]

        receiver.respond = lambda post: (200, {})
        stack.worker.start()
        stack.worker.wait_for_log("notification sent")
        assert {post.body["prompt"] for post in receiver.posts} == {prompt}
        assert stack.http.get(f"/v1/sessions/{idle.name}").json()["state"] == "paused"


def notify(settings):
    command = [BINARY, "notify", *setting_flags(settings)]
    result = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert PATH not in result.stdout + result.stderr
    return result


def test_the_operator_can_send_a_test_message():
    with Receiver() as receiver:
        result = notify(
            {"notify.url": receiver.url, "notify.secret": SECRET, "gateway.public_url": PUBLIC_URL}
        )
        assert (result.returncode, result.stderr) == (0, "")
        [post] = receiver.posts
        assert Webhook(SECRET).verify(post.raw, post.headers)["link"] == f"{PUBLIC_URL}/?inbox"

        receiver.respond = lambda post: (302, {"Location": receiver.url})
        result = notify({"notify.url": receiver.url})
        assert result.returncode == 1 and len(receiver.posts) == 2
        assert "status 302" in result.stderr and "Set gateway.public_url" in result.stderr


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({}, 1, "notify.url gave no answer"),
        ({"notify.url": ""}, 78, "notify.url is not set"),
        ({"notify.url": f"file://{PATH}"}, 78, "notify.url must be"),
        ({"notify.url": f"http://[{PATH}"}, 78, "notify.url must be"),
        ({"notify.secret": PATH}, 78, "notify.secret must be"),
        ({"notify.secret": "whsec_"}, 78, "notify.secret must be"),
        ({"notify.secret": "whsec_c2hvcnQ="}, 78, "notify.secret must be"),
        ({"notify.secret": f"{SECRET} {SECRET} {SECRET}"}, 78, "notify.secret must be"),
        ({"gateway.public_url": "example.org"}, 78, "gateway.public_url must be"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_what_is_wrong_is_named(settings, status, words):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = notify({"notify.url": f"http://127.0.0.1:{deaf.getsockname()[1]}{PATH}"} | settings)
    assert result.returncode == status and words in result.stderr


@pytest.mark.full
def test_ntfy_shows_the_question_and_opens_the_link(start_stack, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    (tmp_path / "server.yml").write_text(f"listen-http: {address}\n")
    ntfy = Process(
        [conda_program("ntfy", "ntfy"), "serve", "-c", tmp_path / "server.yml"], tmp_path / "ntfy.log"
    )
    topic = f"http://{address}/agents"
    try:
        ntfy.start().wait_for_log("Listening on")
        stack = start_stack(SMALL | {"notify.url": topic, "gateway.public_url": PUBLIC_URL})
        ask(stack.connect().create(session="report"), f"{HOSTILE}\nSecond line")
        stack.worker.wait_for_log("notification sent")
        shown = httpx.get(f"{topic}/json?poll=1", trust_env=False).json()
    finally:
        ntfy.close()
    assert shown["title"] == "Session report waits for an answer from operator"
    assert shown["message"] == f"{HOSTILE}\nSecond line"
    assert shown["click"].startswith(f"{PUBLIC_URL}/?inbox=operator/report/")
    assert shown.get("content_type") != "text/markdown"

"""Real web frameworks in Chromium, and what their pages cannot reach."""

import pytest
from e2e.idle.idling import LIGHT
from harness import TIMEOUT_S, offer_packages, wait_until
from harness.browser import Tab, chromium
from harness.ports import Visitor, open_port, start_server
from playwright.sync_api import expect

FLASK_APP = """
from flask import Flask, redirect, request, session, url_for

app = Flask(__name__)
app.secret_key = "test"

@app.get("/")
def home():
    return f'''<h1>Hello, {session.get("name", "stranger")}</h1><script src="/static/mark.js"></script>
        <form method="post" action="/name"><input name="name"><button>Save</button></form>'''

@app.post("/name")
def name():
    session["name"] = request.form["name"]
    return redirect(url_for("home", _external=True))
"""
STREAMLIT_APP = """
import streamlit as st

st.session_state.clicks = st.session_state.get("clicks", 0) + st.button("Count")
st.write(f"Clicked {st.session_state.clicks} times")
if file := st.file_uploader("File"):
    st.write(f"Got {len(file.read())} bytes")
"""
# Gives what became of each way in which a page might use the gateway at `api`.
PROBE = """async (api) => {
    const outcome = (attempt) => attempt.then(() => "worked", () => "refused");
    const socket = new WebSocket(api.replace("http", "ws") + "/v1/ws");
    const opened = outcome(new Promise((yes, no) => { socket.onopen = yes; socket.onerror = no; }));
    const post = {method: "POST", mode: "no-cors", credentials: "include", body: '{"session": "planted"}'};
    await outcome(fetch(api + "/v1/sessions", post));
    const notebook = window.open(api);
    const read = () => { try { return notebook.location.href; } catch { return "refused"; } };
    while (read() === "about:blank") await new Promise((go) => setTimeout(go, 20));
    return {
        read: await outcome(fetch(api + "/v1/sessions", {credentials: "include"})),
        socket: await opened,
        window: read(),
        cookie: document.cookie,
        stored: localStorage.length + sessionStorage.length,
    };
}"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(LIGHT | offer_packages("flask==3.1.3", "werkzeug==3.1.9"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def context(browser):
    with browser.new_context() as context:
        yield context


def serve(stack, session, package, files, command, port):
    """Installs `package`, starts the command, and gives its URL once it answers."""
    assert session.run(f"%pip install -q {package}", timeout=10 * TIMEOUT_S).status == "ok"
    for name, text in files.items():
        stack.http.put(f"/v1/sessions/{session.name}/files/{name}", content=text).raise_for_status()
    session.value(f"import subprocess; server = subprocess.Popen({command!r}, shell=True)")
    url = open_port(stack.http, session.name, port)["url"]
    with Visitor(stack.gateway, url) as visitor:
        wait_until(lambda: visitor.get("/").status_code != 502, "the server")
    return url


def test_flask(stack, session, context):
    files = {"app.py": FLASK_APP, "static/mark.js": "document.title = 'marked'"}
    page = Tab(context, serve(stack, session, "flask", files, "python -m flask run", 5000)).page
    expect(page).to_have_title("marked")
    page.locator("input").fill("Zoë")
    page.get_by_role("button").click()
    expect(page.locator("h1")).to_have_text("Hello, Zoë")


@pytest.mark.full
@pytest.mark.timeout(900)
def test_streamlit(start_stack, context):
    stack = start_stack(offer_packages("streamlit==1.69.0", "pyarrow==26.0.1"))
    command = "python -m streamlit run app.py --server.headless true --server.address localhost"
    command += " --browser.gatherUsageStats false"
    url = serve(stack, stack.connect().create(), "streamlit", {"app.py": STREAMLIT_APP}, command, 8501)
    page = Tab(context, url).page
    page.get_by_role("button", name="Count").click()
    expect(page.get_by_text("Clicked 1 times")).to_be_visible()
    file = {"name": "data", "mimeType": "text/plain", "buffer": bytes(3_000_000)}
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_text("Got 3000000 bytes")).to_be_visible()


@pytest.mark.parametrize("same_site", [False, True])
def test_a_page_cannot_reach_the_notebook_its_cookie_or_the_api(stack, session, context, same_site):
    gateway, api = stack.gateway, f"http://localhost:{stack.gateway.port}"
    if same_site:
        # As in a cluster whose wildcard name is beneath the notebook's. There SameSite keeps no cookie back.
        gateway = stack.add_gateway(
            {"gateway.allowed_hosts": ["kg.localhost"], "ports.url": "http://*.kg.localhost"}
        )
        api = f"http://kg.localhost:{gateway.port}"
    notebook = Tab(context, f"{api}/?token={stack.token}")
    expect(notebook.light).to_have_text("Connected")
    assert [cookie["name"] for cookie in context.cookies()] == [f"kernelgate_sign_in_{gateway.port}"]

    url = open_port(gateway.http, session.name, start_server(session))["url"]
    page = Tab(context, f"{url}:{gateway.port}/v1/sessions" if same_site else f"{url}/v1/sessions").page
    seen = page.evaluate("fetch('/v1/me').then((reply) => reply.json())")
    assert seen["path"] == "/v1/me" and "cookie" not in seen["headers"]
    assert page.evaluate(PROBE, api) == {
        "read": "refused",
        "socket": "refused",
        "window": "refused",
        "cookie": "",
        "stored": 0,
    }
    assert stack.http.get("/v1/sessions/planted").status_code == 404

import json

import nbformat
import pytest
from harness import offer_packages
from playwright.sync_api import expect

SQUARES = """import ipywidgets as w
calls = []
@w.interact(n=(0, 10))
def square(n=3):
    calls.append(n)
    print("square", n * n)"""

COUNTER = '''import anywidget, traitlets
class Counter(anywidget.AnyWidget):
    _esm = """export default { render({ model, el }) {
        const button = el.appendChild(document.createElement("button"));
        const draw = () => button.textContent = `${model.get("count")} of ${model.get("blob").getUint8(1)}`;
        button.onclick = () => {
            model.set("count", model.get("count") + 1);
            model.save_changes();
            model.send({}, undefined, [new Uint8Array([0, 255]).buffer]);
        };
        model.on("change:count", draw);
        draw();
    } }"""
    count = traitlets.Int().tag(sync=True)
    blob = traitlets.Bytes(bytes([0, 200])).tag(sync=True)
counter = Counter()
counter.on_msg(lambda widget, content, buffers: print("got", bytes(buffers[0]).hex()))
counter'''


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(offer_packages("anywidget"))


def widget(cell, index=0):
    cell.locator(".framed").nth(index).scroll_into_view_if_needed()
    return cell.locator(".framed").nth(index).frame_locator("iframe")


def step_up(frame):
    frame.get_by_role("slider").press("ArrowRight")


def reload(tab):
    tab.wait_until_saved()
    tab.page.reload()


def test_interact_works_after_a_reload_and_for_a_watcher_only_shows(tab, stack, visit, user):
    tab.run("1")
    assert not [url for url in tab.requests if "widgets" in url]
    cell = tab.run(SQUARES)
    output = widget(cell).locator(".widget-output")
    expect(output).to_have_text("square 9")
    step_up(widget(cell))
    expect(output).to_have_text("square 16")
    expect(tab.cells).to_have_count(3)
    expect(cell.locator(".stream")).to_have_count(0)

    reload(tab)
    expect(widget(cell).locator(".widget-readout")).to_have_text("4")
    expect(output).to_have_text("square 16")
    token = stack.make_token(user, ["watch"])["token"]
    watched = visit(f"{stack.url}/?session={tab.session}&token={token}").cells.nth(1)
    expect(widget(watched).locator(".widget-readout")).to_have_text("4")
    step_up(widget(cell))
    expect(widget(watched).locator(".widget-output")).to_have_text("square 25")
    step_up(widget(watched))
    expect(watched).to_contain_text("You can watch this widget, but not change it.")
    expect(widget(watched).locator(".widget-readout")).to_have_text("5")
    with stack.connect(token) as watcher:
        comm = {"action": "comm_msg", "content": {}}
        assert watcher.refusal("execute", session=tab.session, code="", comm=comm)["code"] == "forbidden"
    tab.expect_result("calls", "[3, 4, 5]")
    nbformat.validate(json.loads(tab.exported()))
    assert [url for url in tab.requests if url.startswith("http") and not url.startswith(stack.url)] == []


def test_where_code_needs_approval_a_widget_runs_none(visit, stack, token, agent):
    session = agent.create(approval=True)
    tab = visit(f"{stack.url}/?session={session.name}&token={token}")

    def approved(code):
        execution = session.start(code, client={"notebook": True})
        prompt = session.wait("ask_user", execution=execution)["prompt"]
        with stack.connect(token) as person:
            person.request("answer", session=session.name, prompt=prompt, value=True)
        session.wait("done", execution=execution)
        return tab.cells.filter(has_text=code.splitlines()[-1].strip())

    cell = approved(SQUARES)
    step_up(widget(cell))
    expect(cell).to_contain_text("Code needs approval here")
    expect(widget(cell).locator(".widget-readout")).to_have_text("3")
    expect(approved("print(calls)").locator(".stream")).to_have_text("[3]")


def test_an_output_widget_keeps_what_is_shown_in_it(tab, agent):
    cell = tab.run(
        "import ipywidgets as w, pandas, matplotlib.pyplot as plt\n"
        "out, one, two = w.Output(), w.IntSlider(), w.IntText()\nw.jslink((one, 'value'), (two, 'value'))\n"
        "display(out)\nwith out:\n    print('in', end='')\n    print('side')\n"
        "    display(pandas.DataFrame({'a': [71]}), w.HBox([one, two]))\n"
        "    handle = display('before', display_id=True)\n    1 / 0\nprint('outside')"
    )
    expect(cell.locator(".stream")).to_have_text("outside")
    tab.run("handle.update('after')\nwith out: print('later')")
    for value in ("1", "2"):
        frame = widget(cell)
        expect(frame.locator(".output-text")).to_contain_text(
            ["inside", "after", "ZeroDivisionError", "later"]
        )
        expect(frame.locator("td")).to_have_text("71")
        step_up(frame)
        expect(frame.get_by_role("spinbutton")).to_have_value(value)
        ours = agent.attach(tab.session, after=0)
        ours.wait(
            "comm", lambda event, value=value: event["content"]["data"].get("state") == {"value": int(value)}
        )
        reload(tab)
    tab.run("out.clear_output()")
    expect(widget(cell).locator(".widget-output > *")).to_have_count(0)

    plot = tab.run("w.interact(lambda n: plt.plot([0, n]) and None, n=(0, 4));")
    expect(widget(plot).locator(".widget-output img")).to_have_count(1)
    expect(plot.locator(".picture")).to_have_count(0)
    assert ours.run("with out: print('for the agent')").stdout == "for the agent\n"

    agent.request("restart", session=tab.session)
    expect(plot).to_contain_text("The session no longer has this widget")


def test_a_progress_bar_moves_after_a_reload_in_the_middle_of_its_cell(tab):
    cell = tab.start(
        "from tqdm.notebook import tqdm\nfor n in tqdm(range(3), mininterval=0, miniters=1):\n"
        "    for _ in tqdm(range(2), leave=False): pass\n    if n: input(f'at {n}')"
    )
    for n in (1, 2):
        expect(tab.prompt).to_contain_text(f"at {n}")
        expect(widget(cell).locator("body > div")).to_contain_text(f"{n}/3")
        if n == 1:
            reload(tab)
            expect(widget(cell).locator("body > div")).to_contain_text("1/3")
        tab.prompt.locator("input").press("Enter")
    expect(cell).to_have_attribute("data-state", "ok")
    expect(widget(cell).locator("body > div")).to_contain_text("3/3")
    assert tab.exported().count("widget-view+json") == 1


def test_anywidget_with_binary_data_both_ways(tab):
    tab.run("%pip install anywidget")
    cell = tab.run(COUNTER)
    widget(cell).get_by_role("button", name="0 of 200").click()
    expect(cell.locator(".outputs")).to_contain_text("got 00ff")
    tab.run("counter.count += 10")
    expect(widget(cell).get_by_role("button")).to_have_text("11 of 200")
    reload(tab)
    widget(cell).get_by_role("button", name="11 of 200").click()
    expect(cell.locator(".outputs")).to_contain_text("got 00ff")
    tab.expect_result("counter.count", "12")


def test_a_password_reaches_python_and_no_other_client(tab, agent):
    cell = tab.run(
        "import ipywidgets\nword = ipywidgets.Password()\n"
        "word.observe(lambda change: print(len(change.new), 'letters'), 'value')\nword"
    )
    widget(cell).locator("input").fill("hunter2")
    expect(cell.locator(".outputs")).to_contain_text("7 letters")
    other = agent.attach(tab.session, after=0)
    model = other.value("word.model_id").strip("'")
    state = other.request("widgets", models=[model])
    assert model in state["models"] and "hunter2" not in json.dumps([state, other.events])
    assert "a widget lasts only" in other.request("pause")["skipped"][0]["reason"]


def test_a_widget_follows_a_rewind(visit, stack, token, agent):
    session = agent.create(history=3)
    session.run("import ipywidgets\nslider = ipywidgets.IntSlider(4)\nslider")
    session.run("slider.value = 9")
    tab = visit(f"{stack.url}/?session={session.name}&token={token}")
    readout = widget(tab.cells.first).locator(".widget-readout")
    expect(readout).to_have_text("9")
    session.request("rewind")
    expect(readout).to_have_text("4")

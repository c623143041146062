"""Text, displays and figures: complete, in order, and once."""

import itertools

import pytest


def sequence(outcome):
    """Neighbouring pieces of one stream are joined."""
    pieces = [
        (event.get("name", event["type"]), event.get("text") or event["data"]["text/plain"])
        for event in outcome.events
        if event["type"] in ("stream", "display", "result")
    ]
    return [
        (kind, "".join(text for _, text in run)) for kind, run in itertools.groupby(pieces, lambda p: p[0])
    ]


def test_streams_and_displays_keep_their_order(shared):
    code = "import sys\nfor i in range(300):\n print(i)\n print(i, end='', file=sys.stderr)\n display(i)"
    expected = [[("stdout", f"{i}\n"), ("stderr", f"{i}"), ("display", f"{i}")] for i in range(300)]
    assert sequence(shared.run(code)) == sum(expected, [])


def test_order_holds_in_a_flood(shared):
    outcome = shared.run(
        "import os, sys\nfor i in range(30000):\n print(i, 'a')\n"
        " if i % 7 == 0: os.write(1, b'fd\\n')\n if i % 5000 == 0: print('e', file=sys.stderr)"
    )
    expected = "".join(f"{i} a\n" + "fd\n" * (i % 7 == 0) + "<e>" * (i % 5000 == 0) for i in range(30000))
    assert "".join(text if kind == "stdout" else "<e>" for kind, text in sequence(outcome)) == expected
    assert len(outcome.of_type("stream")) < 10000
    assert shared.value("print") == "<function print(*args, sep=' ', end='\\n', file=None, flush=False)>"


def test_print_does_the_same_in_a_flood(session):
    prints = """
print(); print(1, None, 'é🙂'); print('a\\udc80', 'b\\0'); print('x' * 5000); print(1, 2, sep='-', end='!')
print(Named(), Named()); print(print('inner'))
print(0, 7, 10, 2**63 - 1, '', 'é'); print(2**63); print(-1); print(-2**63, 5); print(True); print('y' * 4090, 123456)
with contextlib.redirect_stdout(io.StringIO()) as kept: print('kept')
try: print(Broken())
except ZeroDivisionError: print(kept.getvalue())
os.close(1); print('back')
"""
    session.run(
        "import contextlib, io, os, pickle\n"
        "class Broken: __str__ = lambda self: 1 / 0\n"
        "class Named: __str__ = lambda self: 'named'"
    )
    flooded = session.run(f"for _ in range(1000): print()\n{prints}\npickle.loads(pickle.dumps(print))")
    assert flooded.stdout == "\n" * 1000 + session.run(prints).stdout
    assert "_print_whole" in flooded.result


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print('a\\0b')", "a\0b\n"),
        ("print('a\\udc80b')", "a\\udc80b\n"),
        ("import os; os.write(1, b'a\\xffb\\xe2\\x82')", "a\ufffdb\ufffd"),
        ("import os, time\nfor b in '€🙂'.encode(): os.write(1, bytes([b])); time.sleep(0.015)", "€🙂"),
        ("print('é🙂' * 300000)", "é🙂" * 300000 + "\n"),
        ("import ctypes; print(1); ctypes.CDLL(None).printf(b'c'); print(2)", "1\nc2\n"),
        ("import sys; sys.stdout.close(); print('open')", "open\n"),
        ("import os; os.close(1); print('back')", "back\n"),
        ("import sys; sys.stdout.reconfigure(encoding='utf-8'); print('ok', file=sys.__stdout__)", "ok\n"),
        (
            "import os; os.set_blocking(1, False); print('x' * 999999); os.set_blocking(1, True)",
            "x" * 999999 + "\n",
        ),
        (
            "import os\nif os.fork() == 0:\n display('child')\nelse:\n os.wait()\n print('end')",
            "'child'\nend\n",
        ),
        ("%%capture kept\n!echo hidden\nprint('too')", ""),
        ("%%bash\necho from bash", "from bash\n"),
        ("def f(word):\n    !echo {word}\n    %time print(word)\nf('local')", None),
        ("\ufeffprint(1)\r\nprint(2)\r\n", "1\n2\n"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_stdout(shared, code, expected):
    outcome = shared.run(code)
    assert outcome.status == "ok", outcome.error
    assert outcome.stdout.startswith("local\nlocal\n") if expected is None else outcome.stdout == expected


def test_a_users_own_wrapper_is_flushed_and_can_be_dropped(session):
    wrap = (
        "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8'); print('wrapped')"
    )
    assert [session.run(wrap).stdout for _ in range(2)] == ["wrapped\n"] * 2


def test_part_of_a_line_arrives_while_the_cell_runs(session):
    execution = session.start("print('working', end=''); sum(range(10**12))")
    session.wait_for_output(execution, "working")


def test_output_between_cells_belongs_to_none(session):
    session.run(
        "import os, threading, time\n"
        "def later():\n while not os.path.exists('go'): time.sleep(0.01)\n print('late'); display('shown')\n"
        "threading.Thread(target=later).start()"
    )
    session.run("threading.Timer(0.3, lambda: open('go', 'w').close()).start()")
    assert session.wait("display")["execution"] is None
    assert session.wait("stream")["execution"] is None


def test_what_json_cannot_hold_loses_nothing_around_it(shared):
    outcome = shared.run(
        "import datetime, numpy as np\nloop = []; loop.append(loop); deep = []\n"
        "for _ in range(500): deep = [deep]\n"
        "display({'application/json': {'inf': float('inf'), 'big': 10**30, 'huge': 10**400, 'k\\0': '\\ud83d\\0', "
        "1: np.arange(2), 'flag': np.True_, 'day': datetime.date(2020, 1, 2), 'loop': loop, 'deep': deep}, "
        "'image/png': b'\\x89PNG'}, raw=True)"
    )
    data = outcome.displays[0]["data"]
    assert "..." in str(data["application/json"].pop("deep"))
    assert data == {
        "image/png": "iVBORw==",
        "application/json": {
            **{"inf": None, "big": 1e30, "huge": None, "k\ufffd": "\ufffd\0", "1": [0, 1]},
            **{"flag": True, "day": "2020-01-02", "loop": ["..."]},
        },
    }


def test_a_display_past_the_limit_keeps_its_smaller_parts(shared):
    outcome = shared.run("display({'text/html': 'x' * 33_000_000, 'text/plain': 'small'}, raw=True)")
    assert outcome.displays[0]["data"] == {"text/plain": "small"}
    assert "text/html takes 33 MB" in outcome.stderr


def test_updates_and_clearing(shared):
    outcome = shared.run(
        "from IPython.display import clear_output\n"
        "handle = display('a', display_id='bar'); handle.update('b'); clear_output(wait=True)"
    )
    assert [(event["display_id"], event.get("update")) for event in outcome.displays] == [
        ("bar", None),
        ("bar", True),
    ]
    assert outcome.of_type("clear")[0]["wait"] is True


def test_a_closed_descriptor_is_back_for_the_next_cell(session):
    session.run("with open(1, 'w') as out: out.write('done')")
    assert session.run("data = open('data', 'w'); print('shown')\n!echo child").stdout == "shown\nchild\n"


def test_printed_text_is_not_kept(session):
    session.run("print('x' * 100000); display('y'); 'z'")
    assert session.value("dict(get_ipython().history_manager.outputs)") == "{}"


@pytest.mark.parametrize(
    ("code", "images"),
    [
        ("plt.figure(); plt.plot([1]); plt.figure(); plt.plot([2]);", 2),
        ("plt.plot([1]); plt.show(); plt.show()", 1),
        ("fig, ax = plt.subplots(); display(fig)", 1),
        ("fig, ax = plt.subplots(); fig.show(); plt.show()", 1),
        ("fig, ax = plt.subplots(); display(fig); fig.savefig('a.png')", 1),
        ("fig, ax = plt.subplots(); display(fig); ax.plot([1]);", 2),
        ("plt.plot([1]); plt.show(); plt.savefig('a.png')", 1),
        ("plt.plot([1]); plt.savefig('a.png'); plt.close()", 0),
        ("%matplotlib inline\nimport pandas as pd; pd.Series([1, 2]).plot()", 1),
        ("from matplotlib.figure import Figure; fig = Figure(); fig.add_subplot(); fig", 1),
        ("plt.plot([1]); 1 / 0", 1),
        ("fig, ax = plt.subplots(); plt.show(); fig", 1),
        ("fig, ax = plt.subplots(); plt.show(); ax.plot([1]); fig", 2),
        ("from IPython import display as d; fig, ax = plt.subplots(); display(fig); d.clear_output()", 2),
        ("from PIL import Image; Image.new('RGB', (4, 4)).show()", 1),
    ],
)
def test_each_figure_appears_once(shared, code, images):
    outcome = shared.run("import matplotlib.pyplot as plt\n" + code)
    assert sum("image/png" in event.get("data", {}) for event in outcome.events) == images
    assert outcome.stderr == ""
    assert shared.run("pass").displays == []


def test_a_figure_that_cannot_be_drawn_fails_its_cell(shared):
    outcome = shared.run(
        "%xmode Minimal\nimport matplotlib.pyplot as plt; plt.title(r'$\\nope$'); plt.show()"
    )
    assert (outcome.status, outcome.error["ename"]) == ("error", "ValueError")
    assert shared.run("%xmode Context").status == "ok"


def test_figure_format_can_be_configured(session):
    outcome = session.run(
        "%config InlineBackend.figure_format = 'svg'\nimport matplotlib.pyplot as plt\nplt.plot([1]);"
    )
    assert set(outcome.displays[0]["data"]) == {"image/svg+xml", "text/plain"}

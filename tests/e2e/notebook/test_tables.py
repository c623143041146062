import json

import pytest
from harness import offer_packages
from playwright.sync_api import expect

LARGE = """import numpy, pandas
n = numpy.arange(10_000_000, dtype="int32")
big = pandas.DataFrame({"n": n, "mixed": n[::-1] % 1000 * 10_000 + n // 1000})
big["kind"] = pandas.Categorical.from_codes((n % 5_000_000 == 7).astype("int8"), ["hay", "Needle"])
big"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(offer_packages("polars"))


def column(table, index):
    return table.locator(f".grid tbody td:nth-of-type({index + 1})")


def all_rows(session, variable, **fields):
    rows = []
    while True:
        reply = session.request("table", variable=variable, start=len(rows), count=200, **fields)
        if "progress" not in reply:
            rows += reply["positions"]
            if len(rows) == reply["matches"]:
                return rows


def test_ten_million_rows_from_their_output(tab):
    cell = tab.run(LARGE)
    tab.button("Scroll, sort and search 10,000,000 rows").click()
    grid = cell.get_by_role("region", name="Rows")
    expect(grid.locator("thead small")).to_have_text(["int32", "int32", "category"])
    expect(column(cell, 0).first).to_have_text("0")
    assert tab.serious_accessibility_findings() == []
    grid.evaluate("(box) => box.scrollTop = box.scrollHeight")
    expect(column(cell, 0).last).to_have_text("9999999")
    cell.get_by_label("Go to row").fill("5000000")
    expect(column(cell, 0).first).to_have_text("5000000")
    grid.press("ArrowDown")
    expect(column(cell, 0).first).to_have_text("5000001")

    grid.get_by_role("button", name="mixed").click()
    expect(column(cell, 1)).to_have_text([str(n) for n in range(14)])
    grid.get_by_role("button", name="mixed").click()
    expect(column(cell, 1)).to_have_text([str(9_999_999 - n) for n in range(14)])
    cell.get_by_label("Search the rows").fill("needle")
    expect(column(cell, 0)).to_have_text(["5000007", "7"])
    expect(cell.locator(".table").get_by_role("status")).to_have_text("2 of 10,000,000 rows")

    data = json.loads(tab.exported())["cells"][0]["outputs"][0]["data"]
    assert set(data) == {"text/html", "text/plain"} and "<td>9999999</td>" in "".join(data["text/html"])


def test_running_it_all_again_changes_no_byte_and_frames_that_look_alike_stay_apart(tab):
    cell = tab.run(
        "import pandas\nfor n in 71, 72: display(pandas.DataFrame({'n': [0] * 50 + [n] + [0] * 50}))"
    )
    first = tab.exported()
    tab.command("Restart")
    tab.page.get_by_role("dialog").get_by_role("button", name="Restart").click()
    expect(tab.notices).to_contain_text("The session was restarted")
    tab.command("Clear all outputs")
    expect(cell.locator("table")).to_have_count(0)
    tab.button("Run all").click()
    expect(cell.locator("table")).to_have_count(2)
    expect(cell).to_have_attribute("data-state", "ok")
    assert tab.exported() == first
    tab.button("Scroll, sort and search 101 rows").first.click()
    cell.get_by_label("Search the rows").fill("7")
    expect(column(cell, 0)).to_have_text(["71"])


def test_polars_from_variables_and_a_paused_session_stays_paused(tab, agent, stack, token):
    tab.run("%pip install polars")
    cell = tab.run(
        "import polars\nfew = polars.DataFrame({'word': ['pear', None, 'fig'], 'n': [1.5, 2, 3]})\nfew"
    )
    tab.panel("Variables").get_by_role("button", name="Open few as a table").click()
    dialog = tab.page.get_by_role("dialog", name="few")
    expect(dialog.locator("thead small")).to_have_text(["String", "Float64"])
    dialog.get_by_role("button", name="word").click()
    expect(column(dialog, 0)).to_have_text(["fig", "pear", "missing"])
    tab.button("Close the table").click()

    agent.request("pause", session=tab.session)
    tab.wait_until_saved()
    tab.page.reload()
    tab.button("Scroll, sort and search 3 rows").click()
    cell.get_by_label("Search the rows").fill("FIG")
    expect(cell.locator(".table")).to_contain_text("The session is paused")
    expect(cell.locator("td").last).to_have_text("3.0")
    for request, fields in (("table", {"variable": "few"}), ("widgets", {"models": []})):
        assert agent.refusal(request, session=tab.session, wake=False, **fields)["code"] == "conflict"
    assert stack.http_as(token).get(f"/v1/sessions/{tab.session}").json()["state"] == "paused"
    tab.button("Resume it").click()
    expect(column(cell, 1)).to_have_text(["3.0"])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_every_kind_of_column_sorts_and_is_searched_as_it_is_shown(session, library):
    numbers = [None if n % 11 == 0 else n * 7919 % 401 for n in range(600)]
    code = f"""import datetime, {library}
def made(make): return [None if n is None else make(n) for n in {numbers}]
frame = {library}.DataFrame({{
    "number": made(lambda n: n / 2), "word": made(lambda n: f"É{{n:03}}"), "bytes": made(lambda n: b"\\xff%03d" % n),
    "time": made(lambda n: datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc) + datetime.timedelta(n)),
    "span": made(datetime.timedelta), "list": made(lambda n: [1000 + n]), "none": made(lambda n: None)}})"""
    assert session.run(code, dependencies=["polars"] * (library == "polars")).status == "ok"
    present = sorted(n for n in numbers if n is not None)
    missing = [None] * (len(numbers) - len(present))
    for sort in range(6):
        assert [numbers[at] for at in all_rows(session, "frame", sort=sort)] == present + missing, sort
    descending = all_rows(session, "frame", sort=1, descending=True)
    assert [numbers[at] for at in descending] == present[::-1] + missing
    assert all_rows(session, "frame", sort=6) == list(range(600))
    found = all_rows(session, "frame", search="é39", sort=0)
    assert [numbers[at] for at in found] == [n for n in present if n // 10 == 39]
    assert {numbers[at] for at in all_rows(session, "frame", search="199.5")} == {399}
    assert all_rows(session, "frame", search="nothing", sort=0) == []
    assert session.refusal("table", variable="frame", sort=7)["code"] == "bad_request"
    assert session.refusal("table", variable="made")["code"] == "not_found"


def test_an_index_mixed_values_a_change_and_a_secret(session):
    code = "import getpass, pandas\ns = pandas.Series([2, 'b', getpass.getpass()], ['z', 'y', 'x'], name='v')"
    session.run(code, answers=["hunter2"])
    columns = session.request("table", variable="s")["columns"]
    assert [(it["name"], it["is_index"], it["values"]) for it in columns] == [
        ("index", True, ["z", "y", "x"]),
        ("v", False, ["2", "b", "••••••••"]),
    ]
    assert all_rows(session, "s", search="hunt") == []
    assert all_rows(session, "s", sort=0) == [2, 1, 0]
    assert all_rows(session, "s", sort=1) == [0, 1, 2]
    session.run("s.iloc[0] = 'c'")
    assert all_rows(session, "s", sort=1) == [1, 0, 2]


def test_a_series_that_a_library_has_taught_html(session):
    code = "import pandas; pandas.Series._repr_html_ = lambda _: '<b>rows</b>'\npandas.Series([5, 6])"
    [result] = session.run(code, client={"notebook": True}).of_type("result")
    reply = session.request("table", table=result["metadata"]["kernelgate_table"]["table"])
    assert reply["columns"][0]["values"] == ["5", "6"]

import json

import nbformat
import pytest
from harness import offer_packages
from playwright.sync_api import expect

IMPORTS = "from IPython.display import *\n"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(offer_packages("plotly", "bokeh"))


def test_text_keeps_its_colours_and_progress_bars_redraw(tab):
    cell = tab.run(r"print('\x1b[31mred\x1b[0m <b>plain</b>')")
    expect(cell.locator(".ansi-ink")).to_have_text("red")
    expect(cell.locator(".outputs")).to_have_text("red <b>plain</b>")
    cell = tab.run("from tqdm import tqdm\nfor _ in tqdm(range(50), mininterval=0): pass")
    text = cell.locator(".stderr").inner_text()
    assert text.count("/50") == 1 and "50/50" in text


def test_rich_outputs(tab):
    table = tab.run("import pandas\npandas.DataFrame({'a': [1, 2]})")
    expect(table.locator("td")).to_have_text(["1", "2"])
    plot = tab.run("import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]);")
    expect(plot.locator("img")).not_to_have_js_property("naturalWidth", 0)
    svg = tab.run(IMPORTS + """SVG('<svg xmlns="http://www.w3.org/2000/svg" width="31" height="9"/>')""")
    expect(svg.locator("img")).to_have_js_property("naturalWidth", 31)
    expect(tab.run(r"Math(r'\frac{1}{2}')").locator(".katex")).to_be_visible()
    error = tab.run("def half(n):\n    return n / 0\nhalf(1)", "error")
    expect(error.locator(".headline")).to_have_text("ZeroDivisionError division by zero")
    expect(error.locator(".traceback")).to_contain_text("return n / 0")
    nbformat.validate(json.loads(tab.exported()))


def test_displays_update_and_clear(tab):
    first = tab.run(IMPORTS + "handle = display('before', display_id=True)")
    tab.run("handle.update('after')")
    expect(first.locator(".outputs")).to_have_text("'after'")
    tab.expect_result("for n in range(3):\n    clear_output(wait=True)\n    print(n)", "2")


def test_html_is_sanitised(tab):
    html = (
        '<b class="prompt">bold</b><img src="x" onerror="document.title = 1">'
        '<a href="javascript:document.title = 1">link</a><form><input name="token"></form>'
    )
    outputs = tab.run(IMPORTS + f"display(HTML({html!r}), Markdown({html!r}))").locator(".outputs")
    expect(outputs.locator("b")).to_have_text(["bold", "bold"])
    expect(outputs.locator("[onerror], [href^=javascript], form, input, .prompt")).to_have_count(0)


def test_scripts_run_in_a_frame_that_reaches_nothing(tab, stack):
    html = f"""<p id="report"></p><script>
        const attempts = {{
            page: () => parent.document.title,
            cookie: () => document.cookie,
            storage: () => localStorage.length,
            api: () => fetch("{stack.url}/v1/sessions", {{credentials: "include", mode: "no-cors"}}),
            socket: () => new Promise((resolve, reject) => Object.assign(
                new WebSocket("{stack.url.replace("http", "ws")}/v1/ws"), {{onopen: resolve, onerror: reject}})),
            sum: () => 1 + 1,
        }};
        Promise.all(Object.entries(attempts).map(async ([name, attempt]) => {{
            try {{ await attempt(); return name; }} catch {{ return ""; }}
        }})).then((names) => report.textContent = "worked: " + names.join(""));
    </script>"""
    cell = tab.run(IMPORTS + f"HTML({html!r})")
    expect(cell.frame_locator("iframe").locator("#report")).to_have_text("worked: sum")


def test_plotly_and_bokeh_draw_with_nothing_from_other_hosts(tab, stack):
    tab.run("%pip install plotly bokeh")
    plotly = tab.run("import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[1, 3, 2])).show()")
    expect(plotly.frame_locator("iframe").last.locator(".point")).to_have_count(3)
    tab.run(
        "from bokeh.plotting import figure, output_notebook, show\n"
        "from bokeh.resources import INLINE\noutput_notebook(INLINE)"
    )
    bokeh = tab.run("plot = figure(height=200)\nplot.line([1, 2], [3, 4])\nshow(plot)")
    expect(bokeh.frame_locator("iframe").locator("canvas").first).to_be_visible()
    assert [url for url in tab.requests if url.startswith("http") and not url.startswith(stack.url)] == []


def test_a_flood_draws_only_its_ends_and_keeps_it_all(tab):
    cell = tab.run("for n in range(200_000): print('line', n)")
    text = cell.locator(".stream").inner_text()
    assert text.startswith("line 0\n") and text.rstrip().endswith("line 199999")
    assert text.count("\n") < 1000
    with tab.page.expect_download() as download:
        tab.button("Download all").click()
    assert download.value.path().read_text() == "".join(f"line {n}\n" for n in range(200_000))


def test_a_notebook_of_500_cells_makes_editors_only_for_those_in_view(tab):
    v4 = nbformat.v4
    cells = [
        v4.new_code_cell(f"print({n})", outputs=[v4.new_output("stream", text=f"{n}\n")]) for n in range(500)
    ]
    tab.import_file("long.ipynb", nbformat.writes(nbformat.v4.new_notebook(cells=cells)).encode())
    expect(tab.cells).to_have_count(500)
    expect(tab.cells.locator(".outputs")).to_have_count(500)
    tab.cells.last.scroll_into_view_if_needed()
    tab.cells.last.locator(".cm-content").click()
    tab.write("; 6 * 7")
    tab.press("Control+Enter")
    expect(tab.cells.last.locator(".outputs")).to_have_text("499\n42")
    assert tab.page.locator(".cm-editor").count() < 50


def test_lists_that_are_too_long_say_how_much_is_missing(tab):
    tab.run("globals().update({f'lazy{n:04}': (m for m in ()) for n in range(5002)})")
    tab.write("lazy")
    tab.press("Tab")
    expect(tab.page.get_by_role("listbox")).to_contain_text("4002 more are not listed")
    tab.page.keyboard.type("5001")
    expect(tab.page.get_by_role("option")).to_have_text(["lazy5001"])
    expect(tab.panel("Variables")).to_contain_text("Not listed: 2 more variables.")

"""Outputs that are large, unusual or made for another page."""

from playwright.sync_api import expect


def test_plotly_saves_small_follows_the_theme_and_draws_maps(tab, stack, agent, visit, token):
    cell = tab.run("import plotly.express as px\npx.choropleth(locations=['FRA', 'BRA'], color=[1, 2])")
    frame = cell.frame_locator("iframe")
    expect(frame.locator("path.choroplethlocation[d]")).to_have_count(2)
    paper = frame.locator(".main-svg").first
    expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")
    tab.page.emulate_media(color_scheme="dark")
    expect(paper).to_have_css("background-color", "rgb(23, 24, 27)")
    expect(frame.locator("path.choroplethlocation[d]")).to_have_count(2)
    assert len(tab.exported()) < 100_000
    assert [url for url in tab.requests if url.startswith("http") and not url.startswith(stack.url)] == []

    session = agent.create()
    session.run("import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[1, 3, 2])).show()")
    watching = visit(f"{stack.url}/?session={session.name}&token={token}")
    expect(watching.cells.first.frame_locator("iframe").locator(".point")).to_have_count(3)
    assert len(watching.exported()) < 100_000


def test_long_and_wide_tables_bare_svg_bars_and_long_colours(tab):
    table = tab.run(
        "import pandas\nfrom IPython.display import *\ndays = pandas.date_range('2024-01-01', periods=1000)\n"
        "HTML(pandas.DataFrame({n: days for n in range(20)}).to_html())"
    )
    expect(table.locator("tbody tr")).to_have_count(1000)
    assert table.bounding_box()["height"] < 800
    assert table.locator("tbody tr").first.bounding_box()["height"] < 35

    svg = '<svg width="31" height="9"><use xlink:href="#a"/></svg>'
    picture = tab.run(f"display({{'image/svg+xml': {svg!r}}}, raw=True)")
    expect(picture.locator("img")).to_have_js_property("naturalWidth", 31)

    bars = tab.run(
        "from tqdm import tqdm\nfor a in tqdm(range(3), desc='outer', mininterval=0):\n    tqdm.write(f'begin {a}')\n"
        "    for b in tqdm(range(2), desc='inner', leave=False, mininterval=0):\n        tqdm.write(f'step {a}{b}')"
    )
    text = bars.locator(".outputs").inner_text()
    assert (text.count("outer"), text.count("inner"), text.count("step")) == (1, 0, 6) and "3/3" in text

    red = tab.run(r"print('\x1b[31m' + ''.join(f'red {n}\n' for n in range(900)) + '\x1b[0mplain')")
    expect(red.locator(".ansi-ink").last).to_contain_text("red 899")
    expect(red.locator(".ansi-ink").last).not_to_contain_text("plain")
    red.get_by_role("button", name="Show more").click()
    expect(red.locator(".ansi-ink", has_text="red 450")).to_have_count(1)

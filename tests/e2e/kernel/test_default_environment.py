"""What people do first in a notebook works in the environment that `up` builds."""

import pytest
from harness import offer_packages


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(offer_packages("dill") | {"launcher.spares": 0})


def test_the_libraries_that_models_assume_are_there_but_not_loaded(session):
    names = "['scipy', 'sklearn', 'seaborn', 'sympy', 'openpyxl', 'requests', 'bs4', 'plotly', 'ipywidgets', 'pytest']"
    session.value(f"import importlib.util, os, sys\nnames = {names}")
    assert session.value("[name for name in names if name in sys.modules]") == "[]"
    assert session.value("[name for name in names if not importlib.util.find_spec(name)]") == "[]"


def test_pandas_writes_and_reads_parquet_and_excel(session):
    session.value("import pandas as pd\nframe = pd.DataFrame({'n': [1, 2], 'word': ['a', 'b']})")
    assert (
        session.value("frame.to_parquet('f.parquet'); pd.read_parquet('f.parquet').equals(frame)") == "True"
    )
    assert (
        session.value("frame.to_excel('f.xlsx', index=False); pd.read_excel('f.xlsx').equals(frame)")
        == "True"
    )


@pytest.mark.parametrize("start", ["", "%%script python\n"], ids=["cell", "script"])
def test_a_figure_has_chinese_japanese_and_korean_glyphs_under_any_theme(session, start):
    outcome = session.run(
        f"{start}import io, warnings, matplotlib.pyplot as plt\nwarnings.simplefilter('error', UserWarning)\n"
        "plt.style.use('seaborn-v0_8')\nplt.bar(['北京', 'とうきょう', '서울'], [1, 2, 3])\n"
        "for kind in ('png', 'svg', 'pdf'): plt.savefig(io.BytesIO(), format=kind)"
    )
    assert (outcome.status, outcome.stderr) == ("ok", ""), outcome.error


def test_the_common_locales_are_there(session):
    session.value(
        "import locale\ndef show(name): locale.setlocale(locale.LC_ALL, name); return f'{1234567:n}'"
    )
    shown = session.value("[show(f'{name}.UTF-8') for name in ('en_US', 'de_DE', 'zh_CN')]")
    assert shown == "['1,234,567', '1.234.567', '1,234,567']"


def test_plotly_shows_a_figure(session):
    outcome = session.run("import plotly.express as px\npx.bar(y=[1, 3, 2]).show()")
    assert outcome.status == "ok", outcome.error
    assert "application/vnd.plotly.v1+json" in outcome.displays[-1]["data"]


def test_a_table_can_be_styled(session):
    outcome = session.run(
        "import pandas as pd\npd.DataFrame({'n': [1, 2]}).style.highlight_max(color='teal')"
    )
    assert "background-color: teal" in outcome.bundle["text/html"]


def test_dill_dumps_and_loads_the_session(session):
    session.run("import dill\ndef double(n): return 2 * n\nanswer = 21", dependencies=["dill"])
    session.value("dill.dump_module('session.pkl'); del double, answer")
    assert session.value("dill.load_module('session.pkl'); double(answer)") == "42"


def test_dill_names_an_installed_library_and_copies_none_of_it(session):
    session.run("import dill, plotly", dependencies=["dill", "plotly"])
    assert session.value("len(dill.dumps(plotly)) < 100, dill.copy(plotly) is plotly") == "(True, True)"


def test_functions_that_the_kernel_replaces_survive_a_pause(session):
    session.value(
        "from asyncio import run, sleep\nfrom getpass import getpass\nfrom os import system\n"
        "from matplotlib.pyplot import show"
    )
    assert session.request("pause")["skipped"] == []
    assert session.run("run(sleep(0, len(getpass())))", answers=["secret"]).result == "6"


def test_code_that_uses_exit_survives_a_pause(session):
    session.run("def leave(): exit(3)\nalias = quit")
    assert session.request("pause")["skipped"] == []
    assert session.run("leave()").error["evalue"] == session.run("alias(3)").error["evalue"] == "3"

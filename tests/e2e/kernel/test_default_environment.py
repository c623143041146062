"""What people do first in a notebook works in the environment that `up` builds."""

import pytest
from harness import offer_packages


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(offer_packages("plotly", "bokeh") | {"launcher.spares": 0})


def test_plotly_shows_a_figure_once_it_is_installed(session):
    assert session.run("import plotly").error["ename"] == "ModuleNotFoundError"
    outcome = session.run("%pip install plotly\nimport plotly.express as px\npx.bar(y=[1, 3, 2]).show()")
    assert outcome.status == "ok", outcome.error
    assert "application/vnd.plotly.v1+json" in outcome.displays[-1]["data"]


def test_a_table_can_be_styled(session):
    outcome = session.run(
        "import pandas as pd\npd.DataFrame({'n': [1, 2]}).style.highlight_max(color='teal')"
    )
    assert "background-color: teal" in outcome.bundle["text/html"]

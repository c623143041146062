import pytest
from harness.cases import check_case_in, load_cases

CASES = load_cases("cells.json")


@pytest.mark.parametrize("name", CASES)
def test_case(session, name):
    check_case_in(session, CASES[name])

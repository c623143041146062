"""Options that the server would ignore."""

import warnings

import pytest
from kernelgate.options import LIMITS, RunOptions, SessionOptions


def test_a_misspelt_option_gets_a_warning_at_the_callers_line(client):
    options = {"memory_mb": 100, "dependancies": ["x"], "limits": {"memory": 1}}
    with pytest.warns(UserWarning) as caught, client.session(**options) as session:
        assert session.run("1", timeout=1).text == "1"
    advice = [str(warning.message).partition("Did you mean ")[2] for warning in caught]
    assert advice == ['limits={"memory_mb": …}?', "dependencies?", "memory_mb?", "timeout_s?"]
    assert {warning.filename for warning in caught} == {__file__}


def test_the_protocols_fields_pass_in_silence(client):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with client.session(cwd="here", labels={"a": "b"}) as session:
            assert session.run("input()", stdin="typed").text == "'typed'"


def test_the_client_knows_every_field_that_the_server_does(stack):
    paths = stack.http.get("/openapi.json").json()["paths"]

    def fields(path):
        return paths[path]["post"]["requestBody"]["content"]["application/json"]["schema"]["properties"]

    create = fields("/v1/sessions")
    assert set(create) - {"id", "session", "tools"} == set(SessionOptions.__annotations__)
    assert set(create["limits"]["properties"]) == set(LIMITS)
    assert set(fields("/v1/sessions/{session}/execute")) - {"id", "code"} == set(RunOptions.__annotations__)

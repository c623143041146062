import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pytest


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"notebook.max_per_user": 3}, workers=0)


@pytest.fixture
def http(stack, token):
    return stack.http_as(token)


def save(http, id, content="{}", **query):
    return http.put(f"/v1/notebooks/{id}", params=query, content=content)


def holding(text):
    return json.dumps({"cells": [], "metadata": {"text": str(text)}})


def test_a_notebook_comes_back_byte_for_byte(http):
    content = '{"cells": [], "odd": ["\\ud800", 1e2, "é"]}\r\n'.encode()
    saved = save(http, "a", content, name="Größe\r\n100%", session="s")
    assert (saved.status_code, saved.json()["size"]) == (201, len(content))
    for encoding in ("gzip", "identity"):
        reply = http.get("/v1/notebooks/a", headers={"Accept-Encoding": encoding})
        assert reply.content == content
        assert unquote(reply.headers["notebook-name"]) == "Größe\r\n100%"
    version = saved.json()["version"]
    assert http.get("/v1/notebooks/a", params={"unless_version": version}).status_code == 204
    assert http.get("/v1/notebooks/a", params={"unless_version": version - 1}).status_code == 200
    assert http.get("/v1/notebooks").json() == {"notebooks": [saved.json()]}


def test_of_many_saves_on_one_version_exactly_one_wins(http):
    version = save(http, "a").json()["version"]
    with ThreadPoolExecutor(8) as pool:
        statuses = list(
            pool.map(lambda n: save(http, "a", holding(n), version=version).status_code, range(8))
        )
    assert sorted(statuses) == [200] + [409] * 7
    assert http.get("/v1/notebooks/a").text == holding(statuses.index(200))


def test_a_version_does_not_come_round_again_after_a_delete(http):
    old = save(http, "a").json()["version"]
    assert http.delete("/v1/notebooks/a").status_code == 200
    assert save(http, "a", version=old).status_code == 409
    assert save(http, "a").status_code == 201
    assert save(http, "a", version=old).status_code == 409


def test_ids_that_are_nearly_the_same_stay_apart_and_listings_page(http):
    for id in ("a-", "a", "a0"):
        assert save(http, id, holding(id)).status_code == 201
    assert http.patch("/v1/notebooks/a", json={"name": "new"}).json()["name"] == "new"
    assert http.get("/v1/notebooks/a").text == holding("a")
    first = http.get("/v1/notebooks", params={"limit": 2}).json()
    rest = http.get("/v1/notebooks", params={"after": first["next"]}).json()
    assert [summary["id"] for summary in first["notebooks"] + rest["notebooks"]] == ["a", "a-", "a0"]
    assert "notebook.max_per_user" in save(http, "fourth").json()["error"]["message"]


def test_who_may_read_and_write(stack, http, user):
    save(http, "a")

    def statuses(*arguments, **options):
        other = stack.http_as(stack.make_token(*arguments, **options)["token"])
        return other.get("/v1/notebooks/a").status_code, other.delete("/v1/notebooks/a").status_code

    assert statuses("someone-else") == (404, 404)
    assert statuses(user, ["watch"]) == (200, 403)
    assert statuses(user, approval=True) == (200, 403)
    assert statuses(user, session="one") == (403, 403)
    assert stack.http_as(None).get("/v1/notebooks").status_code == 401


def test_bad_saves_are_refused_and_change_nothing(http):
    version = save(http, "a", holding("kept")).json()["version"]
    assert save(http, "a.b").status_code == 400
    assert save(http, "a", "", version=version).status_code == 400
    assert save(http, "a", version="x").status_code == 400
    assert save(http, "a", version=version, name="x" * 801).status_code == 400
    for wrong, cause in [
        ("garbage", "not an .ipynb"),
        ("[]", "not an .ipynb"),
        ('{"cells": [', "ends too soon"),
        ("{}{}", "more follows"),
    ]:
        assert cause in save(http, "a", wrong, version=version).json()["error"]["message"]
    noise = holding(base64.b64encode(os.urandom(12_100_000)).decode())
    assert "12 MB" in save(http, "a", noise, version=version).json()["error"]["message"]
    assert http.get("/v1/notebooks/a").text == holding("kept")


@pytest.mark.parametrize(
    "value",
    ["NaN", "-Infinity", "1e999", str(10**30), '"\\udc00"', "[" * 200 + "]" * 200],
    ids=lambda value: value[:9],
)
def test_what_browsers_and_python_write_is_saved(http, value):
    content = f'\ufeff {{"cells": [], "metadata": {{"a": {value}}}}}'.encode()
    assert save(http, "a", content).status_code == 201
    assert http.get("/v1/notebooks/a").content == content

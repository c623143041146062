"""`kernelgate token`."""

import re

import pytest


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(workers=0)


@pytest.fixture
def token(kernelgate, stack):
    def token(*words, secret=stack.token):
        return kernelgate("token", *words, env={"KERNELGATE_URL": stack.url, "KERNELGATE_TOKEN": secret})

    return token


def test_making_listing_and_revoking(stack, token):
    made = token("make", "--user", "Ada+x@example.org", "--label", "laptop\x1b[2J", "--days", "30")
    http = stack.http_as(made.stdout.removesuffix("\n"))
    me = http.get("/v1/me").json()
    assert (me["user"], set(me["scopes"])) == ("ada+x@example.org", {"execute", "watch", "answer", "approve"})
    stored = http.get("/v1/tokens").json()["tokens"][0]
    assert round((stored["expires_at"] - stored["created_at"]) / 86_400_000) == 30
    assert me["token_id"] in made.stderr and made.stdout.strip() not in made.stderr

    listed = token("list", "--user", "ada+x@example.org").stdout.splitlines()
    row = (
        rf"{me['token_id']} +ada\+x@example.org +execute,watch,answer,approve +- +- +\d{{4}}-.* laptop\?\[2J"
    )
    assert len(listed) == 2 and re.fullmatch(row, listed[1])
    assert token("revoke", me["token_id"]).returncode == 0
    assert http.get("/v1/me").status_code == 401
    again = token("revoke", me["token_id"])
    assert again.returncode == 1 and "kernelgate token list" in again.stderr


def test_a_user_makes_narrower_ones(stack, token):
    own = token("make", "--user", "bob").stdout.strip()
    made = token("make", "--approval", "--session", "work", secret=own).stdout.strip()
    me = stack.http_as(made).get("/v1/me").json()
    assert (me["user"], me["approval"], me["session"], me["scopes"]) == (
        "bob",
        True,
        "work",
        ["execute", "watch", "answer"],
    )
    assert len(token("list", secret=own).stdout.splitlines()) == 3
    refused = token("make", "--scopes", "watch,admin", secret=own)
    assert (refused.returncode, refused.stdout) == (1, "")


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([], 64, "make | list | revoke ID"),
        (["mint"], 64, "make, list or revoke"),
        (["revoke"], 64, "revoke ID"),
        (["make", "ada"], 64, "--user NAME"),
        (["list", "--days", "1"], 64, "list [--user NAME]"),
        (["make", "--days", "0"], 64, "number of days"),
        (["make", "--scopes", "run"], 1, "execute, watch"),
        (["make", "--user", "a b"], 1, "e-mail address"),
        (["list", "--user", "a b"], 1, "e-mail address"),
    ],
)
def test_mistakes(token, words, status, said):
    ended = token(*words)
    assert (ended.returncode, ended.stdout) == (status, "") and said in ended.stderr


def test_it_finds_the_local_up(kernelgate, start_up):
    up = start_up()
    made = kernelgate("token", "make", "--user", "ada", "--state-dir", up.state_dir)
    assert up.http_as(made.stdout.strip()).get("/v1/me").json()["user"] == "ada"

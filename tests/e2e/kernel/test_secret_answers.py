"""An answer to a secret prompt is in no listing of variables and in no checkpoint."""

import json
import random
import string

import pytest

MASK = "••••••••"
LONG = "".join(random.Random(1).choices(string.ascii_letters, k=300))
HOLDERS = """
import getpass, os, types, numpy, pandas
plain = 'nothing to hide'
key = getpass.getpass()
same = key
header = {'Authorization': f'Bearer {key}'}
client = types.SimpleNamespace(key=key.encode())
array = numpy.array([key])
frame = pandas.DataFrame({key: [1]})
def uses_it(): return len(key)
os.environ['API_KEY'] = key
os.environ['REGION'] = 'north'
"""


def pieces_of(secret):
    return [secret[at : at + 6] for at in range(len(secret) - 5)]


@pytest.mark.parametrize("secret", ["hunter2", 'it\'s\\ a "pä55"  w0rd', LONG], ids=["short", "odd", "long"])
def test_nothing_that_describes_variables_shows_a_secret(stack, session, secret):
    session.run(HOLDERS, [secret])
    guest = stack.connect(stack.make_token("operator", ["watch"], session=session.name)["token"])
    listed = session.request("variables")["variables"]
    assert guest.request("variables", session=session.name)["variables"] == listed
    variables = {variable["name"]: variable for variable in listed}
    assert variables["plain"]["preview"] == "'nothing to hide'"
    assert "shape" not in variables["key"]

    shown = [variables[name]["preview"] for name in ("key", "same", "header", "client", "array", "frame")]
    shown += [
        session.request("inspect", code=name, cursor=1)["data"]["text/plain"] for name in ("key", "header")
    ]
    shown += [session.run(code).stdout for code in ("key?", "%whos")]
    assert [text for text in shown if MASK not in text] == []
    shown.append(
        json.dumps(session.request("complete", code="frame['", cursor=7)["matches"], ensure_ascii=False)
    )
    assert [piece for piece in pieces_of(secret) if piece in "".join(shown)] == []


def test_a_secret_that_a_preview_cuts_in_two_is_masked(session):
    secret = LONG[:20]
    session.run("import getpass; key = getpass.getpass()", [secret])
    session.run("text = '-' * 87 + key + '-' * 500 + key + '-' * 87")  # IPython shows 97 at each end.
    shown = session.run("text?").stdout
    assert shown.count(MASK) == 2
    assert [piece for piece in pieces_of(secret) if piece in shown] == []


def test_a_checkpoint_leaves_out_and_names_what_holds_a_secret(stack, session):
    session.run(HOLDERS, [LONG])
    skipped = {item["name"]: item["reason"] for item in session.request("pause")["skipped"]}
    assert set(skipped) == {"key", "same", "header", "client", "array", "frame", "os.environ['API_KEY']"}
    assert all("secret answer" in reason for reason in skipped.values())
    assert len(session.request("resume")["skipped"]) == len(skipped)
    session.value("assert 'key' not in globals() and 'API_KEY' not in os.environ")
    session.value(
        "key = 'anew'; assert (plain, uses_it(), os.environ['REGION']) == ('nothing to hide', 4, 'north')"
    )


def test_a_short_secret_takes_no_other_variable_with_it(session):
    session.run("pin = ask_user('PIN?', kind='secret'); card = [pin]; years = ['2024', '120245']", ["2024"])
    previews = {
        variable["name"]: variable["preview"] for variable in session.request("variables")["variables"]
    }
    assert previews == {"pin": f"'{MASK}'", "card": f"['{MASK}']", "years": f"['{MASK}', '120245']"}
    assert {item["name"] for item in session.request("pause")["skipped"]} == {"pin", "card"}


BYSTANDERS = '''
import collections, dataclasses, json
databases = [{'db': 'postgresql'}, {'user': 'postgres'}]
serials = ['A91234567']
digits = list('3121')
form = json.loads('{"password": ""}')
def log_in(user, *, password: str = ''):
    """Checks the password."""
@dataclasses.dataclass
class Login:
    password: str
    def check(self, password): return password == self.password
login = Login('other')
Pair = collections.namedtuple('Pair', 'user password')
'''
COPIES = """
import getpass
key = getpass.getpass()
url = f'db://me:{key}@host'
copy = json.loads(json.dumps([key]))
by_key = {key: 1}
def connect(password=key): pass
class Settings: password = key
"""


@pytest.mark.parametrize("secret", ["postgres", "123456", "password", "1"])
def test_a_common_secret_drops_only_what_holds_it(session, secret):
    session.run(BYSTANDERS + COPIES, [secret])
    holders = {"key", "url", "copy", "by_key", "connect", "Settings"} if len(secret) > 1 else set()
    assert {item["name"] for item in session.request("pause")["skipped"]} == holders


def test_a_word_that_a_secret_shares_is_shown_elsewhere(session):
    code = "url = ask_user('URL?', kind='secret'); host = 'localhost'; cut = url[:14] + '...'"
    session.run(code, ["postgresql://me:hunter2@localhost/shop"])
    previews = {item["name"]: item["preview"] for item in session.request("variables")["variables"]}
    assert previews == {"url": f"'{MASK}'", "host": "'localhost'", "cut": f"'{MASK}...'"}

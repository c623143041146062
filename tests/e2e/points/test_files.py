"""What was open at a mark leads to the mark's files, whatever later cells did to them."""

import pytest
from e2e.fork.steps import close, live_copy

OPEN = """
import mmap, os, shutil, sqlite3, tempfile
os.mkdir('work'); os.chdir('work')
deleted, moved = (open(name, 'w', buffering=1) for name in ('deleted', 'moved'))
nameless = tempfile.TemporaryFile('w+', buffering=1, dir='.')
for file in (deleted, moved, nameless): file.write('a\\n')
with open('mapped', 'wb+', 0) as file:
    file.write(b'aa'); mapped = mmap.mmap(file.fileno(), 2)
db = sqlite3.connect('db', isolation_level=None)
db.executescript('pragma journal_mode = wal; create table t(x); insert into t values (1)');
"""
SPOIL = """
db.execute('insert into t values (9)'); db.close()
os.rename('moved', '../moved.1'); moved.write('spoiled\\n')
os.chdir('..'); os.rename('work', 'old'); shutil.rmtree('old')
"""
WRITE = """
for file in (deleted, moved, nameless): file.write('b\\n')
mapped[1:] = b'b'; db.execute('insert into t values (2)'); nameless.seek(0)
rows = sqlite3.connect('db').execute('select x from t').fetchall()
[open(name).read().split() for name in ('deleted', 'moved', 'mapped')], nameless.read(4).split(), rows
"""
WRITTEN = "([['a', 'b'], ['a', 'b'], ['ab']], ['a', 'b'], [(1,), (2,)])"


@pytest.fixture
def spoiled(client):
    session = client.create(history=2)
    session.value(OPEN)
    session.request("mark", mark="m")
    session.value(SPOIL)
    yield session
    session.request("close")


def test_after_a_rewind_with_files(spoiled):
    assert spoiled.request("rewind", mark="m", files=True)["skipped"] == []
    assert spoiled.value(WRITE) == WRITTEN
    spoiled.request("rewind", mark="m", files=True)
    assert spoiled.run("os.abort()").done["variables"] == "rolled_back"
    spoiled.value("x = 1")
    spoiled.request("rewind")
    assert spoiled.value(WRITE) == WRITTEN


def test_in_a_live_copy_of_the_mark(client, spoiled):
    reply = spoiled.request("fork", mark="m", live=True)
    assert reply["exact"] and reply["skipped"] == []
    copy = client.attach(reply["session"])
    assert copy.value(WRITE) == WRITTEN
    copy.request("close")


def test_a_database_that_was_still_empty_can_be_written_in_a_live_copy(client):
    session = client.create()
    session.value("import sqlite3; db = sqlite3.connect('db', isolation_level=None)")
    copy = live_copy(session)
    copy.value("db.execute('create table t(x)'); db.execute('insert into t values (1)')")
    assert copy.value("db.execute('select x from t').fetchall()") == "[(1,)]"
    close(session, copy)


BEGIN = """
import os, sqlite3
db = sqlite3.connect('db'); db.execute('pragma journal_mode = {journal}'); db.execute('create table t(x)')
def add(count): db.executemany('insert into t values (?)', [('x' * 1000,)] * count)
add({count})
"""
COUNT = """
add(1); db.commit(); other = sqlite3.connect('db')
other.execute('pragma integrity_check').fetchone()[0], other.execute('select count(*) from t').fetchone()[0]
"""


# 5,000 rows pass SQLite's cache, so that some are in the file before they are committed.
@pytest.mark.parametrize(("journal", "count"), [("delete", 1), ("delete", 5000), ("wal", 1), ("wal", 5000)])
@pytest.mark.parametrize("way_back", ["undo", "crash", "files"])
def test_a_transaction_that_was_open_never_corrupts_its_file(client, journal, count, way_back):
    session = client.create(history=1)
    session.value(BEGIN.format(journal=journal, count=count))
    session.request("mark", mark="m")
    later = "db.commit(); add(100); db.execute('create table u(x)'); db.commit()"
    session.run(f"{later}; os.abort()" if way_back == "crash" else later)
    if way_back != "crash":
        session.request("rewind", mark="m", files=way_back == "files")
    outcome = session.run(COUNT)
    is_exact = way_back == "files"
    assert outcome.result == f"('ok', {count + (1 if is_exact else 101)})", outcome.error
    assert ("has been ended" in outcome.stderr) is not is_exact
    close(session)


def test_a_connection_whose_log_has_gone_takes_no_more_writes(client):
    session = client.create(history=1)
    session.value(BEGIN.format(journal="wal", count=1) + "db.commit()")
    session.value("add(100); db.commit(); db.close()")
    session.request("rewind")
    outcome = session.run("add(1); db.commit()")
    assert "connect again" in outcome.stderr and outcome.error["ename"] == "ProgrammingError"
    assert session.value(f"db = sqlite3.connect('db'){COUNT}") == "('ok', 102)"
    close(session)

"""What was open at a mark leads to the mark's files, whatever later cells did to them."""

import pytest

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

"""What a checkpoint holds, seen by pausing a session and using it again."""

from textwrap import dedent

import pytest


def across_a_pause(session, before, after):
    """Runs `before`, pauses and resumes, runs `after`, and returns the skipped variables' reasons."""
    session.value(dedent(before))
    session.request("pause")
    skipped = session.request("resume")["skipped"]
    session.value(dedent(after))
    return {item["name"]: item["reason"] for item in skipped}


CASES = {
    "shared references": (
        "a = [1]; b = {'a': a}; c = (a, b); a.append(c); everything = globals()",
        "assert b['a'] is a and c[1] is b and a[1] is c and everything is globals()",
    ),
    "functions see the live namespace": (
        """
        rate = 1
        def scaled(x): return x * rate + later()
        def bump():
            global rate
            rate += 1
        table = {'f': lambda: rate}
        """,
        """
        def later(): return 100
        bump()
        assert rate == 2 and scaled(3) == 106 and table['f']() == 2
        """,
    ),
    "closures and caches": (
        """
        import functools
        def counter():
            n = 0
            def up():
                nonlocal n
                n += 1
            return up, lambda: n
        up, read = counter()
        up()
        @functools.lru_cache(maxsize=50)
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        """,
        "up(); assert read() == 2 and fib(80) == 23416728348467685 and fib.cache_info().maxsize == 50",
    ),
    "classes": (
        """
        import collections, dataclasses, enum
        class Base:
            def name(self): return prefix
        @dataclasses.dataclass(frozen=True)
        class Point(Base):
            x: int
            def name(self): return super().name() + str(self.x)
        Colour = enum.Enum('Colour', 'red green')
        Pair = collections.namedtuple('Pair', 'a b')
        things = {Point(1): Pair(Colour.red, 2)}
        """,
        """
        prefix = 'p'
        [(point, pair)] = things.items()
        assert type(point) is Point and point.name() == 'p1' and things[Point(1)] is pair
        assert isinstance(pair, Pair) and pair.a is Colour.red and dataclasses.asdict(point) == {'x': 1}
        """,
    ),
    "what functools makes": (
        """
        import functools
        class Box:
            @functools.cached_property
            def size(self): return [1]
        box = Box()
        @functools.singledispatch
        def kind(value): return 'other'
        kind.register(Box, lambda value: 'box')
        """,
        "assert box.size is box.size and (kind(box), kind(1)) == ('box', 'other')",
    ),
    "the kernel's own objects and settings": (
        """
        from __future__ import annotations
        import os, sys
        from os import environ
        own = [sys.stdout, get_ipython(), input]
        """,
        """
        def later(value: NotYetDefined): pass
        assert environ is os.environ and own == [sys.stdout, get_ipython(), input]
        """,
    ),
    "arrays and frames": (
        """
        import numpy as np, pandas as pd
        big = np.arange(3_000_000); view = big[5::2]; columns = np.asfortranarray(np.eye(300))
        frame = pd.DataFrame({'n': [1.5, None], 's': ['a', 'b'], 't': pd.to_datetime(['2020-01-01'] * 2)})
        copy = frame[['n']]
        """,
        """
        view[0] = -1
        copy.loc[0, 'n'] = 9
        assert big[5] == -1 and big[-1] == 2_999_999 and columns.flags.f_contiguous and columns.trace() == 300
        assert frame.n[0] == 1.5 and frame.t[1].year == 2020 and list(frame.s) == ['a', 'b']
        """,
    ),
    "imports, environment and folder": (
        """
        import os, sys, xml.dom.minidom
        os.makedirs('lib'); open('lib/mine.py', 'w').write('class Thing: pass')
        sys.path.insert(0, os.path.abspath('lib'))
        import mine
        thing = mine.Thing()
        os.environ['MODE'] = 'fast'; os.chdir('lib')
        """,
        """
        assert xml.dom.minidom.parseString('<a/>') and isinstance(thing, mine.Thing)
        assert os.environ['MODE'] == 'fast' and os.getcwd() == os.path.expanduser('~/lib')
        """,
    ),
    "seeded random streams": (
        """
        import random, numpy as np
        def draw(): return random.random(), np.random.rand()
        random.seed(1); np.random.seed(1); expected = draw(); random.seed(1); np.random.seed(1)
        """,
        "assert draw() == expected",
    ),
    "source": ("def f():\n    return 1  # note", "import inspect; assert '# note' in inspect.getsource(f)"),
    "files of every kind": (
        """
        import os
        !mkdir -p empty locked && echo 1 > locked/f && chmod 0 locked/f && chmod 0 locked
        !echo 2 > run && chmod 750 run && ln run again && ln -s /nowhere link && mkfifo pipe
        with open('holes', 'wb') as file: file.seek(10**9); file.write(b'x'); file.truncate(2 * 10**9)
        far = 'd' * 200 + '/' + 'é' * 100; os.mkdir('d' * 200)
        with open(far, 'wb') as file: file.truncate(10**6)
        os.utime('link', (5, 5), follow_symlinks=False)
        del file
        names = ['日本 é', os.fsdecode(b'\\xff'), 'n' * 250]
        for name in names: open(name, 'w').write('3')
        os.utime('run', ns=(1, 1234567891234))
        """,
        """
        assert os.stat('locked').st_mode & 0o777 == 0 and os.path.isdir('empty')
        !chmod 700 locked && chmod 600 locked/f
        assert open('locked/f').read() == '1\\n' and [open(name).read() for name in names] == ['3'] * 3
        run = os.stat('run')
        assert (run.st_mode & 0o777, run.st_mtime_ns, run.st_nlink) == (0o750, 1234567891234, 2)
        assert os.readlink('link') == '/nowhere' and os.path.samefile('run', 'again')
        assert os.path.getsize(far) == 10**6 and os.lstat('link').st_mtime == 5
        holes = os.open('holes', os.O_RDONLY)
        assert os.pread(holes, 3, 10**9 - 1) == b'\\0x\\0'
        assert os.fstat(holes).st_size == 2 * 10**9 and os.fstat(holes).st_blocks < 1000
        """,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_comes_back(session, name):
    assert across_a_pause(session, *CASES[name]) == {}
    assert across_a_pause(session, "", "") == {}


def test_what_cannot_be_saved_is_named_and_costs_nothing_else(session):
    skipped = across_a_pause(
        session,
        """
        import socket
        shared = [1]
        holder = [shared, (i for i in shared)]
        link = socket.socketpair()
        def count(): return len(link)
        also = {'shared': shared}
        """,
        "link = [1]; assert also['shared'] is shared and count() == 1",
    )
    assert set(skipped) == {"holder", "link"}
    assert "generator" in skipped["holder"] and "socket" in skipped["link"]


def test_what_cannot_be_loaded_is_named_and_costs_nothing_else(session):
    skipped = across_a_pause(
        session,
        """
        import importlib, os, numpy as np
        open('gone.py', 'w').write('class Thing(dict): pass'); importlib.invalidate_caches()
        class Moody:
            def __setstate__(self, state): raise ValueError('not today')
        first = [1]
        thing = [importlib.import_module('gone').Thing(a=np.ones(2), b=first)]
        alias = {'thing': thing}
        moody = Moody(); moody.x = 1
        last = [first, np.ones(2)]
        os.remove('gone.py')
        """,
        "assert last[0] is first and last[1].sum() == 2 and not {'thing', 'alias', 'moody'} & set(globals())",
    )
    assert set(skipped) == {"thing", "alias", "moody"}
    assert "No module named 'gone'" in skipped["thing"] and "not today" in skipped["moody"]
    assert "shares an object with thing" in skipped["alias"]


def test_a_large_array_needs_no_second_copy(client, session):
    peak = "import resource; resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000"
    before = int(session.value(peak))
    session.value("import numpy as np; big = np.ones(25_000_000)")
    copy = client.attach(session.request("fork")["session"])
    assert copy.value("int(big.sum())") == "25000000"
    for side in (session, copy):
        assert int(side.value(peak)) - before < 300
    copy.request("close")


def test_a_crash_just_after_resuming_keeps_the_restored_variables(session):
    session.value("x = 41")
    session.request("pause")
    assert session.run("import os; os._exit(1)").done["variables"] == "rolled_back"
    assert session.value("x + 1") == "42"

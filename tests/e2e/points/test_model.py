"""Seeded random runs of cells, marks, rewinds, forks and crashes.

The model of a session is the cells that lead to its variables, and those that lead to its files. What a session
holds must equal what those cells give when they run afresh, here.
"""

import os
import random
from dataclasses import dataclass, field, replace

import pytest

HISTORY = 4
STEPS = 70
MAX_SESSIONS = 3
SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "1 2 3").split()]

PRELUDE = """
import os, pathlib, random, shutil, sqlite3
folder = pathlib.Path(globals().get('FOLDER', '.'))
values, dice = {}, random.Random(0)
db = sqlite3.connect(':memory:', isolation_level=None)
db.execute('create table t (v)')
def look():
    return repr((values, dice.getstate()[1][-1], db.execute('select v from t').fetchall()))
def look_at_files():
    return repr(sorted((str(p.relative_to(folder)), p.is_file() and p.read_text())
        for p in folder.rglob('*') if p.name != 'bulk'))
"""
# No checkpoint holds a generator, so a cell that finds none makes one.
DRAW = "if 'rows' not in globals(): rows = (n for n in range(10**6))\nvalues['row'] = next(rows)"
LOSE_GENERATOR = "globals().pop('rows', None)"


def variables_cell(dice):
    key, number = dice.choice("abc"), dice.randrange(1000)
    return dice.choice(
        [
            f"values.setdefault({key!r}, []).append({number})",
            f"values.pop({key!r}, None)",
            f"values[{key!r}] = [dice.random()]; 1 / 0",
            f"db.execute('insert into t values ({number})')",
            DRAW,
        ]
    )


def files_cell(dice):
    path = f"(folder / {dice.choice('de')!r} / {dice.choice('fg')!r})"
    return dice.choice(
        [
            f"{path}.parent.mkdir(exist_ok=True); {path}.write_text('{dice.randrange(100, 999)}')",
            f"with {path}.open('a') as file: file.write('+')\ndel file",
            f"{path}.unlink()",
            f"shutil.rmtree({path}.parent)",
        ]
    )


def run_afresh(cells, folder, look):
    namespace = {"FOLDER": folder}
    for code in (PRELUDE, *cells):
        try:
            exec(code, namespace)
        except (OSError, ZeroDivisionError):
            continue
    try:
        return namespace[look]()
    finally:
        namespace["db"].close()


@dataclass(frozen=True)
class State:
    executions: tuple = ()  # Each is an id, and its code if that changes variables.
    file_cells: tuple = ()

    @property
    def ids(self):
        return [id for id, _ in self.executions if id]


@dataclass
class Model:
    session: object
    state: State
    marks: dict = field(default_factory=dict)
    sure: int = 0  # How many of the latest cells must be undoable.
    undoable: list = field(default_factory=list)

    def add(self, done, code="", file_code=None):
        files = self.state.file_cells + ((file_code,) if file_code else ())
        self.state = State((*self.state.executions, (done["execution"], code)), files)
        self.undoable = done["undoable"]

    def run_cells(self, dice):
        cells = [(dice.random() < 0.4, dice) for _ in range(dice.randint(1, 3))]
        cells = [(of_files, files_cell(dice) if of_files else variables_cell(dice)) for of_files, _ in cells]
        for id, (of_files, code) in [(self.session.start(cell[1]), cell) for cell in cells]:
            self.add(self.session.finish(id).done, *(("", code) if of_files else (code,)))
            assert self.undoable[-1] == id
        self.sure = min(self.sure + len(cells), HISTORY)
        assert len(self.undoable) >= self.sure

    def crash(self, dice):
        done = self.session.run(f"{variables_cell(dice).partition('; 1')[0]}\nos._exit(1)").done
        assert done["variables"] == "rolled_back" and "undone" not in done

    def mark(self, dice):
        name = dice.choice("wxyz")
        assert self.session.request("mark", mark=name)["files"]
        self.marks[name] = self.state

    def go(self, target, files=False, **fields):
        reply = self.session.request("rewind", files=files, **fields)
        assert reply["undone"] == [id for id in self.state.ids if id not in target.ids]
        assert (reply["exact"], reply["skipped"]) == (True, [])
        self.state = target if files else replace(target, file_cells=self.state.file_cells)

    def rewind_to_mark(self, dice):
        name = dice.choice("wxyz")
        if name in self.marks:
            self.go(self.marks[name], mark=name, files=dice.random() < 0.6)
            self.sure = 0
        else:
            assert self.session.refusal("rewind", mark=name)["code"] == "conflict"

    def undo(self, dice):
        undoable = self.session.request("points")["undoable"]
        assert len(undoable) >= self.sure and set(undoable) <= set(self.state.ids)
        # The prelude stays, since the other cells need it.
        candidates = [id for id, _ in self.state.executions[1:][-2 * HISTORY :] if id]
        if not candidates:
            return
        id = dice.choice(candidates)
        if id not in undoable:
            assert self.session.refusal("rewind", before=id)["code"] == "conflict"
            return
        index = [known for known, _ in self.state.executions].index(id)
        self.go(State(self.state.executions[:index]), before=id)
        self.sure = max(self.sure - len(undoable[undoable.index(id) :]), 0)

    def fork(self, dice):
        """The copy's log starts empty, so it knows none of the ids."""
        live, mark = dice.random() < 0.7, dice.choice([None, None, *sorted(self.marks)])
        reply = self.session.request("fork", live=live, **({"mark": mark} if mark else {}))
        assert reply["exact"] is live
        state = self.marks[mark] if mark else self.state
        executions = tuple((None, code) for _, code in state.executions)
        executions += () if live else ((None, LOSE_GENERATOR),)
        return Model(self.session.client.attach(reply["session"]), replace(state, executions=executions))

    def check(self, folder):
        """Silently, so that it takes no place in the history."""
        outcome = self.session.run("print(look()); print(look_at_files())", silent=True)
        self.add(outcome.done)
        variables = run_afresh([code for _, code in self.state.executions], folder, "look")
        assert outcome.stdout.splitlines() == [
            variables,
            run_afresh(self.state.file_cells, folder, "look_at_files"),
        ]


@pytest.mark.parametrize("seed", SEEDS)
def test_each_session_equals_a_fresh_run_of_the_cells_that_lead_to_it(client, tmp_path_factory, seed):
    dice = random.Random(seed)
    models = [Model(client.create(history=HISTORY), State())]
    # With this much, a live copy's folder is an overlay.
    bulk = "open('bulk', 'w').write('x' * 5_000_000)" if seed % 2 else ""
    models[0].add(models[0].session.run(PRELUDE + bulk).done)
    moves = {
        Model.run_cells: 8,
        Model.mark: 3,
        Model.rewind_to_mark: 4,
        Model.undo: 4,
        Model.crash: 2,
        Model.fork: 2,
    }
    for _ in range(STEPS):
        model = dice.choice(models)
        [move] = dice.choices(list(moves), list(moves.values()))
        if copy := move(model, dice):
            models.append(copy)
        if len(models) > MAX_SESSIONS:
            models.pop(dice.randrange(len(models))).session.request("close")
        # Not always, so that rewinds also follow crashes and each other with no cell between.
        if dice.random() < 0.5:
            dice.choice([model if model in models else models[0], *models]).check(
                tmp_path_factory.mktemp("fresh")
            )
    for model in models:
        model.check(tmp_path_factory.mktemp("fresh"))
        model.session.request("close")

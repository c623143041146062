"""Skipping IPython's input transformers never changes what a cell means."""

COMPARE = r"""
import random
from IPython.core.interactiveshell import InteractiveShell
shell = get_ipython()
shell.define_macro("greet", "print('hello')")
pieces = ["x", "ls", "cd", "exit", "greet", "time", "f(1)", "a.b", "*", " = ", "=", "1", "!", "%", "%%", "?", ",", ";",
          "/", "!=", " % 2", ">>> ", "... ", "...: ", "In [1]: ", "[ins] ", "#", "'", '"' * 3, "(", ")", ":", "\\",
          " ", "    ", "\t", "\n", "\n", "\n", "\r\n", "\f", "\u2028", "\u00a0", "é"]
dice, skipped, wrong = random.Random(1), 0, []
for _ in range(20_000):
    cell = "".join(dice.choices(pieces, k=dice.randint(1, 7)))
    if (source := shell._plain_cells.source(cell)) is not None:
        skipped += 1
        try:
            expected = InteractiveShell.transform_cell(shell, cell)
        except IndentationError:  # The compiler raises it in turn.
            continue
        if source != expected:
            wrong.append(cell)
print(skipped > 3000, wrong)
"""


def test_a_skipped_cell_is_what_ipython_would_have_made_of_it(session):
    assert session.run(COMPARE).stdout == "True []\n"


def test_a_transformer_that_a_cell_adds_sees_later_cells(session):
    session.run("get_ipython().input_transformers_post.append(lambda lines: ['print(7)\\n'])")
    assert session.run("x = 1").stdout == "7\n"


def test_autocall_applies_once_it_is_on(session):
    session.run("%autocall 1")
    assert session.run("print 7").stdout.endswith("7\n")


def test_the_history_can_still_be_configured(session):
    assert session.value("%config HistoryManager.db_log_output") == "False"

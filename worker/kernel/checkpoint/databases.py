"""Reducers for connections to SQLite and DuckDB. One in memory is copied; one on disk is opened again."""

import contextlib
import ctypes
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import makers
from .calls import Note, NotKept, portable_path, with_attributes

_SQLITE_PRAGMAS = ("foreign_keys", "recursive_triggers", "busy_timeout", "query_only")
# Each with the column of names. Unlike a `select`, these read no file, so a save in the background can ask.
_SQLITE_LISTS = (("pragma function_list", 0), ("pragma collation_list", 1))


def _closed(connection: Any) -> Any:
    """A reduction. `with closing(...)` and `close()` leave many such variables behind."""
    return type(connection), (":memory:",), (), None, None, makers.close


def _detect_types(connection: Any) -> int:
    """No attribute gives it. It follows the handle and, from Python 3.11, the module's state."""
    pointers = 1 if sys.version_info < (3, 11) else 2
    offset = object.__basicsize__ + pointers * ctypes.sizeof(ctypes.c_void_p)
    return ctypes.c_int.from_address(id(connection) + offset).value


@contextlib.contextmanager
def _plain_rows(connection: Any) -> Any:
    factories = {"row_factory": connection.row_factory, "text_factory": connection.text_factory}
    connection.row_factory, connection.text_factory = None, str
    try:
        yield factories
    finally:
        makers.set_attributes(connection, factories)


def _column(connection: Any, query: str, index: int = 0) -> list[Any]:
    return [row[index] for row in connection.execute(query).fetchall()]


def reduce_sqlite(connection: Any, note: Note) -> Any:
    sqlite3 = sys.modules["sqlite3"]
    try:
        _ = connection.total_changes
    except sqlite3.ProgrammingError:
        return _closed(connection)
    with _plain_rows(connection) as attributes, contextlib.closing(sqlite3.connect(":memory:")) as fresh:
        paths = {name: path for _, name, path in connection.execute("pragma database_list").fetchall()}
        path, contents = paths.pop("main"), None
        if path and connection.in_transaction:
            raise NotKept("its transaction was not committed, so those changes are lost; connect again")
        if not path and _column(connection, "pragma page_count") != [0]:
            has_image = hasattr(connection, "serialize")  # From Python 3.11.
            contents = connection.serialize() if has_image else "\n".join(connection.iterdump())
        lost = [f"the attached database {name}" for name in paths if name != "temp"]
        if "temp" in paths:
            lost += [f"temp.{name}" for name in _column(connection, "select name from sqlite_temp_master")]
        for listing in _SQLITE_LISTS:
            added = {*_column(connection, *listing)} - {*_column(fresh, *listing)}
            lost += sorted(f"{name}()" for name in added)
        statements = [
            f"pragma {name} = {_column(connection, f'pragma {name}')[0]}" for name in _SQLITE_PRAGMAS
        ]
    if connection.in_transaction:
        note("all is kept but its open transaction, which is now committed")
    if lost:
        note(f"all is kept but {', '.join(lost)}")
    options = {"isolation_level": connection.isolation_level, "detect_types": _detect_types(connection)}
    if type(connection) is not sqlite3.Connection:
        options["factory"] = type(connection)
    if hasattr(connection, "autocommit"):
        attributes = attributes | {"autocommit": connection.autocommit}
    attributes = attributes | getattr(connection, "__dict__", {})
    return with_attributes(
        makers.sqlite_connection, (portable_path(path), options, contents, statements), attributes
    )


def reduce_sqlite_cursor(cursor: Any, note: Note) -> Any:
    if cursor.description:
        note("all is kept but the rows and description of a cursor's last query")
    attributes = {"row_factory": cursor.row_factory, "arraysize": cursor.arraysize}
    return with_attributes(type(cursor), (cursor.connection,), attributes)


def reduce_duckdb(connection: Any, note: Note) -> Any:
    duckdb = sys.modules["duckdb"]
    try:
        own = connection.cursor()  # It sees the same database, and leaves the user's last result alone.
    except duckdb.ConnectionException:
        return duckdb.connect, (":memory:",), (), None, None, makers.close
    with own:
        databases = own.execute(
            "select database_name, path, readonly from duckdb_databases() where not internal"
        )
        [(name, path, is_read_only), *others] = databases.fetchall()
        if others:
            raise NotKept("it is a DuckDB connection with attached databases, which cannot be saved")
        image = None if path else _duckdb_image(own, name)
    note("all is kept but DuckDB's temporary and registered tables, functions, settings and open work")
    is_default = connection is duckdb.default_connection()
    return makers.duckdb_connection, (portable_path(path or ":memory:"), is_read_only, image, is_default)


def _duckdb_image(connection: Any, name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "image")
        connection.execute(f"attach '{path}' as kernelgate_image")
        try:
            connection.execute(f'copy from database "{name}" to kernelgate_image')
        finally:
            connection.execute("detach kernelgate_image")
        return Path(path).read_bytes()

"""Includes run one way. A new C folder needs a row here, and a new dependency a word in its folder's row."""

import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]

BASICS = "common/base common/json common/requests common/settings common/telemetry"
DOOR = f"{BASICS} gateway/doors gateway/http"

# What each folder's files may include, besides each other.
MAY_INCLUDE = {
    "common/base": "",
    "common/json": "common/base",
    "common/mcp": "common/base common/json",
    "common/requests": "common/base common/json",
    "common/settings": "common/base common/json",
    "common/telemetry": "common/base common/json common/settings",
    "common/bus": BASICS,
    "common/stream": f"{BASICS} common/bus",
    "common/bus/gateway": f"{BASICS} common/bus",
    "common/bus/worker": f"{BASICS} common/bus common/stream",
    "gateway": BASICS,
    "gateway/http": f"{BASICS} gateway",
    "gateway/auth": f"{BASICS} common/bus gateway",
    "gateway/websocket": f"{BASICS} gateway gateway/auth gateway/http",
    "gateway/hub": f"{BASICS} common/bus common/bus/gateway common/stream gateway/auth",
    "gateway/run": f"{BASICS} gateway gateway/auth gateway/hub",
    "gateway/transfer": f"{BASICS} common/stream gateway/auth gateway/http gateway/hub",
    "gateway/ports": f"{BASICS} common/stream gateway/auth gateway/http gateway/hub",
    "gateway/toolbox": f"{BASICS} common/bus gateway gateway/auth gateway/hub gateway/run gateway/transfer",
    "gateway/doors": f"{BASICS} gateway/auth gateway/http",
    "gateway/doors/admin": f"{DOOR} common/bus gateway/hub",
    "gateway/doors/codebox": f"{DOOR} common/bus gateway/hub gateway/run",
    "gateway/doors/e2b": f"""{DOOR} common/bus common/stream gateway/auth gateway/hub gateway/ports gateway/run
        gateway/transfer""",
    "gateway/doors/environments": f"{DOOR} gateway/hub",
    "gateway/doors/files": f"{DOOR} gateway/transfer",
    "gateway/doors/health": f"{DOOR} gateway/hub",
    "gateway/doors/jupyter": f"{DOOR} common/bus gateway/hub gateway/websocket",
    "gateway/doors/mcp": f"{DOOR} common/bus common/mcp gateway/hub gateway/run gateway/toolbox gateway/transfer",
    "gateway/doors/native": f"{DOOR} gateway/auth gateway/hub gateway/websocket",
    "gateway/doors/notebooks": f"{DOOR} common/bus gateway gateway/auth gateway/hub gateway/transfer",
    "gateway/doors/openapi": DOOR,
    "gateway/doors/page": f"{DOOR} gateway/auth",
    "gateway/doors/ports": f"{DOOR} gateway/auth gateway/hub gateway/ports",
    "gateway/doors/programs": f"{DOOR} gateway/hub",
    "gateway/doors/rest": f"{DOOR} common/bus gateway/hub gateway/run",
    "gateway/doors/sandbox_fusion": f"{DOOR} common/bus gateway/hub gateway/run gateway/transfer",
    "gateway/doors/subagent": f"{DOOR} common/bus gateway/auth gateway/toolbox",
    "gateway/doors/terminal": f"{DOOR} common/stream gateway/hub gateway/websocket",
    "gateway/doors/together": f"{DOOR} common/bus gateway/hub gateway/run gateway/transfer",
    "gateway/doors/tokens": f"{DOOR} gateway/auth gateway/hub",
    "gateway/doors/workspaces": f"{DOOR} common/bus gateway/hub",
    "gateway/service": f"{DOOR} gateway gateway/auth gateway/hub gateway/websocket",
    "worker": BASICS,
    "worker/kernel/native": "",
    "worker/kernel/native/keeper": "worker/kernel/native",
    "worker/kernel/native/programs": "worker/kernel/native worker/kernel/native/keeper",
    "worker/machine": BASICS,
    "worker/life": f"{BASICS} worker/machine",
    "worker/sandbox": BASICS,
    "worker/volume": BASICS,
    "worker/store": f"{BASICS} worker/volume",
    "worker/workspaces": f"{BASICS} common/bus common/bus/worker worker/volume",
    "worker/launcher": f"{BASICS} common/bus worker/sandbox worker/store worker/volume",
    "worker/link": f"{BASICS} worker/kernel/native worker/launcher",
    "worker/notify": f"{BASICS} worker/launcher",
    "worker/packages": f"{BASICS} worker/launcher worker/sandbox",
    "worker/policy": f"{BASICS} worker/launcher worker/link",
    "worker/intake": f"""{BASICS} common/bus common/bus/worker common/stream worker worker/launcher worker/policy
        worker/programs""",
    "worker/programs": f"{BASICS} worker/kernel/native worker/launcher worker/sandbox worker/volume",
    "worker/streams": f"{BASICS} common/stream worker",
    "worker/commands": f"{BASICS} common/stream worker worker/launcher worker/machine worker/policy worker/streams",
    "worker/model": f"{BASICS} common/bus common/bus/worker worker worker/commands worker/launcher",
    "worker/ports": f"{BASICS} worker worker/launcher worker/streams",
    "worker/files": f"{BASICS} worker worker/launcher worker/streams worker/volume worker/workspaces",
    "worker/checkpoint": f"{BASICS} worker/files worker/link worker/store worker/volume",
    "worker/folders": f"{BASICS} common/bus/worker worker/checkpoint worker/sandbox worker/volume",
    "worker/session": f"""{BASICS} common/bus common/bus/worker worker worker/checkpoint worker/files worker/folders
        worker/launcher worker/life worker/link worker/machine worker/notify worker/packages worker/policy worker/volume
        worker/workspaces""",
    "worker/service": f"""{BASICS} worker worker/checkpoint worker/commands worker/files worker/folders worker/launcher worker/policy
        worker/intake worker/model worker/notify worker/ports worker/sandbox worker/session worker/store worker/streams
        worker/workspaces""",
    "cli/host": BASICS,
    "cli/environments": f"{BASICS} cli/host worker/sandbox worker/volume",
    "cli": f"{BASICS} common/mcp cli/environments cli/host worker/notify",
    "cli/notebook": f"{BASICS} cli cli/environments cli/host worker/sandbox",
    "cli/run": f"{BASICS} cli cli/host",
    "cli/shell": f"{BASICS} cli cli/run",
    "cli/up": f"{BASICS} common/bus cli cli/environments cli/host",
    "cli/archive": f"""{BASICS} common/bus cli cli/host cli/up worker/checkpoint worker/service worker/store
        worker/volume""",
    "cli/doctor": f"{BASICS} common/bus cli cli/environments cli/host cli/up worker/launcher worker/model worker/store",
}

# A header in include/kernelgate counts as part of the folder in common/ that has a C file of its name, or else:
HEADER_FOLDERS = {
    "bus_folders": "common/bus/worker",
    "bus_gateway": "common/bus/gateway",
    "bus_worker": "common/bus/worker",
    "json": "common/json",
    "json_scan": "common/json",
    "json_shape": "common/json",
    "json_span": "common/json",
    "requests": "common/requests",
    "schema": "common/requests",
    "services": "common/settings",  # Only the two entry points, which take the settings.
    "settings": "common/settings",
    "stream_carrier": "common/stream",
    "subagent": "common/bus",
    "table": "common/base",
    "terminal": "common/requests",
}

SOURCES = [
    path.relative_to(ROOT)
    for top in ("include", "common", "gateway", "worker", "cli")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".c", ".h", ".cpp")
]


def folder_of(path):
    if path.parts[0] != "include":
        return str(path.parent)
    if path.stem in HEADER_FOLDERS:
        return HEADER_FOLDERS[path.stem]
    found = list(ROOT.glob(f"common/*/{path.stem}.c"))
    assert len(found) == 1, f"{path} needs a row in HEADER_FOLDERS"
    return str(found[0].parent.relative_to(ROOT))


def included_by(path):
    """The project's own headers that it names, wherever the compiler would find them."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', (ROOT / path).read_text(), re.MULTILINE):
        for base in (path.parent, "", "include"):
            if (header := ROOT / base / name).is_file():
                yield header.resolve().relative_to(ROOT.resolve())
                break


INCLUDES = [(source, header) for source in SOURCES for header in included_by(source)]


def test_the_table_lists_every_folder():
    assert {folder_of(source) for source in SOURCES} == set(MAY_INCLUDE)


def test_the_table_has_no_cycle():
    graphlib.TopologicalSorter({folder: row.split() for folder, row in MAY_INCLUDE.items()}).prepare()


def test_each_folder_includes_only_what_its_row_allows():
    assert INCLUDES
    assert [
        f"{source} includes {header}"
        for source, header in INCLUDES
        if folder_of(header) not in (folder_of(source), *MAY_INCLUDE.get(folder_of(source), "").split())
    ] == []


def is_private(header):
    """Of the hub and of common/, the others see only hub.h, programs.h, include/ and the table of settings."""
    return header.name == "internal.h" or (
        str(header).startswith(("gateway/hub/", "common/"))
        and str(header) not in ("gateway/hub/hub.h", "gateway/hub/programs.h", "common/settings/table.h")
    )


def test_private_headers_stay_in_their_part():
    assert [
        f"{source} includes {header}"
        for source, header in INCLUDES
        if is_private(header)
        and not source.is_relative_to(header.parent)
        and (source.parts[0] != "common" or header.name == "internal.h")
    ] == []


def test_only_the_bus_knows_hiredis():
    knowing = [path for path in SOURCES if re.search(r"<hiredis/|\bredisReply\b", (ROOT / path).read_text())]
    assert knowing
    assert [path for path in knowing if not path.is_relative_to("common/bus")] == []

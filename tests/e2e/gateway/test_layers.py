"""Doors and the toolbox see the cluster only through the hub, and no door sees another."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
OUT_OF_BOUNDS = re.compile(
    r"""hiredis | common/ | worker/ | cli/ | kernelgate/bus_worker\.h
    | gateway/hub/(?!hub\.h) | gateway/.*/internal\.h | gateway/doors/.*/ | .*\.\./""",
    re.VERBOSE,
)


def reached_from(path, seen):
    """Adds every header that `path` includes, directly or not."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE):
        if name not in seen:
            seen.add(name)
            for header in (ROOT / name, ROOT / "include" / name):
                if header.is_file():
                    reached_from(header, seen)


def test_no_door_reaches_past_the_hub_or_into_another_door():
    doors = [door.parent for door in ROOT.glob("gateway/doors/*/door.c")]
    assert doors
    for folder in [*doors, ROOT / "gateway/toolbox"]:
        own, headers = f"{folder.relative_to(ROOT)}/", set()
        for source in folder.rglob("*.[ch]"):
            reached_from(source, headers)
        assert [name for name in headers if OUT_OF_BOUNDS.match(name.removeprefix(own))] == [], own

"""execute_code installs packages, from the loopback index of the packages' own tests."""

from e2e.mcp.wire import MODERN, Wire, text_of
from e2e.sandbox import test_packages

index = test_packages.index


def test_dependencies_are_installed_and_stay(start_stack, index):
    stack = start_stack({"launcher.preload": [], "packages.index_url": index.url})
    mcp = Wire(stack, MODERN, stack.token)
    assert mcp.value("import plum; plum.__version__", dependencies=["plum<2"]) == "'1.0'"
    assert mcp.ok("execute_code", code="plum.main()")["stdout"] == "hello from plum\n"
    failed = mcp.call("execute_code", code="ran = True", dependencies=["quince"])
    assert failed["isError"] and "quince" in text_of(failed) and mcp.value("'ran' in dir()") == "False"

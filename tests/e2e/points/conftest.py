from e2e.sessions.conftest import start_module_stack, start_stack  # noqa: F401 - these start without preloads.

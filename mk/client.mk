# The Python client.
LINT_STEPS += lint-client

.PHONY: lint-client
lint-client: python-tools
	$(TOOLS)/mypy --python-version 3.10 --cache-dir $(BUILD)/mypy/client client/src/kernelgate examples/ask_in_notebook.py examples/tree_search.py

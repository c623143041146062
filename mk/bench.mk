# make bench, or some of it: make bench ONLY='core state'
.PHONY: bench
bench: test-setup
	@tools/python-env $(DEV_HOME)/bench tests/requirements/bench.txt
	KG_BINARY=$(abspath $(BUILD))/kernelgate PYTHONPATH=tests:client/src $(TOOLS)/python -m bench $(ONLY)

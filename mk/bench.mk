# make bench, or some of it: make bench ONLY='core state'
.PHONY: bench
bench: test-setup
	@tools/kernel-env $(BUILD)/kernelgate $(DEV_HOME)/bench $$(grep -v '^#' tests/requirements/bench.txt)
	KG_BINARY=$(abspath $(BUILD))/kernelgate PYTHONPATH=tests:client/src $(TOOLS)/python -m bench $(ONLY)

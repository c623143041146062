SOAK_MINUTES ?= 20

.PHONY: soak test-sanitized test-sanitized-core
soak: all python-tools
	KG_BINARY=$(abspath $(BUILD))/kernelgate PYTHONPATH=tests $(TOOLS)/python -m soak $(SOAK_MINUTES)

test-sanitized: $(if $(T),python-tools,test-setup)
	@$(MAKE) $(PARALLEL) BUILD=$(BUILD)/sanitized OPTIMIZE='-O0 -g' INSTRUMENT='$(SANITIZERS)' $(BUILD)/sanitized/kernelgate
	KG_BINARY=$(abspath $(BUILD))/sanitized/kernelgate $(TOOLS)/python -m pytest -m 'not full' $(or $(T),$(SIDE_BY_SIDE))

# The parts with the most callbacks, which is what CI has time for.
test-sanitized-core: test-setup
	@$(MAKE) test-sanitized T='$(SIDE_BY_SIDE) $(addprefix tests/e2e/,gateway sessions cluster files checkpoint \
		commands notebook/test_notebook_files.py)'

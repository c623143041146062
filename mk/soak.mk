SOAK_MINUTES ?= 20

.PHONY: soak test-sanitized
soak: all python-tools
	KG_BINARY=$(abspath $(BUILD))/kernelgate PYTHONPATH=tests $(TOOLS)/python -m soak $(SOAK_MINUTES)

test-sanitized: $(if $(T),python-tools,test-setup)
	@$(MAKE) $(PARALLEL) BUILD=$(BUILD)/sanitized OPTIMIZE='-O0 -g' INSTRUMENT='$(SANITIZERS)' $(BUILD)/sanitized/kernelgate
	KG_BINARY=$(abspath $(BUILD))/sanitized/kernelgate $(TOOLS)/python -m pytest -m 'not full' $(or $(T),-n $(JOBS) --dist loadfile)

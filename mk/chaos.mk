# make chaos SEED=1 FAULTS=200
SEED ?= 1
FAULTS ?= 200

.PHONY: chaos
chaos: all python-tools
	@tools/install-packages test-full
	KG_BINARY=$(abspath $(BUILD))/kernelgate PYTHONPATH=tests $(TOOLS)/python -m chaos --seed $(SEED) --faults $(FAULTS)

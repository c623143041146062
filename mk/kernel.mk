# The Python package that runs inside the sandbox.
KERNEL_SOURCES := $(sort $(shell find worker/kernel -name '*.py'))
EMBED += $(KERNEL_SOURCES)
LINT_STEPS += lint-kernel

.PHONY: lint-kernel
lint-kernel: python-tools
	$(TOOLS)/mypy --python-executable $(KERNEL_PYTHON) --cache-dir $(BUILD)/mypy/kernel worker/kernel

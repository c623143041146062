# The Python package that runs inside the sandbox.
KERNEL_SOURCES := $(sort $(shell find worker/kernel -name '*.py'))
EMBED += $(KERNEL_SOURCES) $(BUILD)/worker/kernel/libstandby.so
LINT_STEPS += lint-kernel

# Python loads this, so it is built without the sanitizers.
$(BUILD)/worker/kernel/libstandby.so: $(addprefix worker/kernel/native/,standby.c standby_orders.h orphan.c orphan.h seal.c seal.h)
	@mkdir -p $(@D) && echo "cc $<"
	@$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -fPIC -shared -Wl,-z,now -o $@ $(filter %.c,$^) \
		$(shell pkg-config --cflags --libs libseccomp)

# Much of IPython has no annotations, and the shell inherits from it.
.PHONY: lint-kernel
lint-kernel: python-tools
	$(TOOLS)/mypy --python-executable $(KERNEL_PYTHON) --cache-dir $(BUILD)/mypy/kernel \
		--allow-untyped-calls worker/kernel

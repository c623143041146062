# The Python package that runs inside the sandbox.
KERNEL_SOURCES := $(sort $(shell find worker/kernel -name '*.py'))
EMBED += $(KERNEL_SOURCES) $(patsubst %,$(BUILD)/worker/kernel/lib%.so,standby print peek handover)
LINT_STEPS += lint-kernel

# Python loads these, so they are built without the sanitizers.
KERNEL_LIBRARY = $(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -fPIC -fno-plt -shared -Wl,-z,now -o $@ $(filter %.c,$^)

# An image may lack libseccomp, so worker/kernel/environments/layer.py puts the host's beside its Python.
$(BUILD)/worker/kernel/libstandby.so: $(addprefix worker/kernel/native/,standby.c standby.h standby_orders.h \
		refresh.c arenas.c hot_pages.c hot_pages.h orphan.c orphan.h seal.c seal.h)
	@mkdir -p $(@D) && echo "cc $<"
	@$(KERNEL_LIBRARY) $(shell pkg-config --cflags --libs libseccomp) -Wl,-rpath,'$$ORIGIN/../../python/lib'

$(patsubst %,$(BUILD)/worker/kernel/lib%.so,print peek handover): $(BUILD)/worker/kernel/lib%.so: \
		worker/kernel/native/%.c worker/kernel/native/python.h
	@mkdir -p $(@D) && echo "cc $<"
	@$(KERNEL_LIBRARY)

# Much of IPython has no annotations, and the shell inherits from it.
.PHONY: lint-kernel
lint-kernel: python-tools
	$(TOOLS)/mypy --python-executable $(KERNEL_PYTHON) --cache-dir $(BUILD)/mypy/kernel \
		--allow-untyped-calls worker/kernel

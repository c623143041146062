# The native helpers that run inside sandboxes. They are never instrumented: Python loads some of them.
SANDBOX_NATIVE := worker/kernel/native
SANDBOX_COMPILE = $(CC) -std=c11 -I. -D_GNU_SOURCE $(WARNINGS) -O2 -s -fstack-protector-strong -Wl,-z,relro,-z,now
EMBED += $(addprefix $(BUILD)/worker/kernel/,keeper libconfine.so libprograms.so libshm.so)
EMBED += worker/kernel/packages/kernelgate.pth

# Each session has two. Static, each starts 0.2 ms sooner and holds 35 kB less.
$(BUILD)/worker/kernel/keeper: $(wildcard $(SANDBOX_NATIVE)/keeper/*)
	@mkdir -p $(@D) && echo "cc $@"
	@$(SANDBOX_COMPILE) -static-pie -o $@ $(filter %.c,$^)

$(BUILD)/worker/kernel/libconfine.so: $(SANDBOX_NATIVE)/confine.c
	@mkdir -p $(@D) && echo "cc $@"
	@$(SANDBOX_COMPILE) -shared -fPIC -o $@ $<

$(BUILD)/worker/kernel/libprograms.so: $(wildcard $(SANDBOX_NATIVE)/programs/*) \
		$(addprefix $(SANDBOX_NATIVE)/,confine.c confine.h program_task.h python.h) \
		$(addprefix $(SANDBOX_NATIVE)/keeper/,keeper.h descendants.c supervisor.c modes.c)
	@mkdir -p $(@D) && echo "cc $@"
	@$(SANDBOX_COMPILE) -shared -fPIC -Wl,-Bsymbolic -o $@ $(filter %.c,$^)

$(BUILD)/worker/kernel/libshm.so: $(SANDBOX_NATIVE)/shared_memory.c
	@mkdir -p $(@D) && echo "cc $@"
	@$(SANDBOX_COMPILE) -shared -fPIC -o $@ $<

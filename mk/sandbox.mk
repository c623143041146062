# The two native helpers that run inside sandboxes. They are never instrumented: Python loads one of them.
SANDBOX_NATIVE := worker/kernel/native
SANDBOX_COMPILE = $(CC) -std=c11 -I. -D_GNU_SOURCE $(WARNINGS) -O2 -s -fstack-protector-strong -Wl,-z,relro,-z,now
EMBED += $(BUILD)/worker/kernel/keeper $(BUILD)/worker/kernel/libconfine.so

$(BUILD)/worker/kernel/keeper: $(wildcard $(SANDBOX_NATIVE)/keeper/*)
	@mkdir -p $(@D) && echo "cc $@"
	@$(SANDBOX_COMPILE) -o $@ $(filter %.c,$^)

$(BUILD)/worker/kernel/libconfine.so: $(SANDBOX_NATIVE)/confine.c
	@mkdir -p $(@D) && echo "cc $@"
	@$(SANDBOX_COMPILE) -shared -fPIC -o $@ $<

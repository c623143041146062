# The program that starts things in an untrusted Python's enclosure. It is built like the others in sandbox.mk.
EMBED += $(BUILD)/worker/kernel/enclosure

$(BUILD)/worker/kernel/enclosure: $(addprefix worker/kernel/native/,enclosure.c confine.c confine.h)
	@mkdir -p $(@D) && echo "cc $@"
	@$(SANDBOX_COMPILE) -o $@ $(filter %.c,$^)

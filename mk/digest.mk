# The kernel's digests of a checkpoint's pieces. Python loads this, so it is built without the sanitizers.
EMBED += $(BUILD)/worker/kernel/libdigest.so

$(BUILD)/worker/kernel/libdigest.so: worker/kernel/native/digest.c
	@mkdir -p $(@D) && echo "cc $<"
	@$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -fPIC -shared -pthread -Wl,-z,now -o $@ $< \
		$(shell pkg-config --cflags libxxhash)

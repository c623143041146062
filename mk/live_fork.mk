# Live copies: the keeper builds their sandboxes, and a point forks itself into one.
$(BUILD)/worker/kernel/keeper: $(addprefix worker/kernel/native/,confine.c confine.h)
$(BUILD)/worker/kernel/libstandby.so: $(addprefix worker/kernel/native/,live_copy.c live_copy.h confine.c confine.h)

# The executable and the unit tests. Every C file under the source folders is part of the build.
# Ubuntu fortifies at this level by default, which adds warnings and checks. Doing so everywhere shows them here too.
OPTIMIZE ?= -O2 -g -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3
PACKAGES := libwebsockets libuv hiredis jansson libssl libcrypto libcurl libseccomp libarchive libxxhash zlib tomlplusplus
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wno-unused-parameter \
	-Wno-missing-field-initializers -Werror
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# Debian 12 has no libllhttp, but node-llhttp carries its sources.
ifeq ($(shell pkg-config --exists libllhttp 2>/dev/null && echo found),found)
PACKAGES += libllhttp
else
LLHTTP_OBJECTS := $(addprefix $(BUILD)/obj/llhttp/,api.o http.o llhttp.o)
LLHTTP_FLAGS := -isystem /usr/share/include/llhttp
endif

PREPROCESS := -I. -Iinclude -I$(BUILD)/gen -D_GNU_SOURCE -DKERNELGATE_VERSION='"$(VERSION)"' $(LLHTTP_FLAGS) \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null)) $(CPPFLAGS)
COMPILE := $(PREPROCESS) $(WARNINGS) $(OPTIMIZE) $(INSTRUMENT) -fstack-protector-strong -MMD -MP
LIBRARIES := -Wl,--as-needed,-z,relro,-z,now $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) -lstdc++ -lm -pthread

# worker/kernel runs inside the sandbox, so none of it is linked into the executable.
SOURCES := $(sort $(shell find $(wildcard common gateway worker cli) -path worker/kernel -prune -o \
	\( -name '*.c' -o -name '*.cpp' \) -print))
OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(filter-out cli/main.c,$(SOURCES))) $(BUILD)/obj/assets.o $(LLHTTP_OBJECTS)
UNIT_SOURCES := $(sort $(shell find tests/unit -name 'test_*.c' 2>/dev/null))
UNIT_SUPPORT := $(patsubst %,$(BUILD)/obj/%.o,$(shell find tests/unit -name '*.c' ! -name 'test_*' 2>/dev/null))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(UNIT_SOURCES))
GENERATED := $(addprefix $(BUILD)/gen/,settings.def requests.def doors.def)
DOORS := $(sort $(notdir $(patsubst %/,%,$(dir $(wildcard gateway/doors/*/door.c)))))

$(BUILD)/kernelgate: $(BUILD)/obj/cli/main.c.o $(BUILD)/libkernelgate.a
	@echo "link $@"
	@$(CC) $(INSTRUMENT) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/libkernelgate.a: $(OBJECTS) $(BUILD)/gen/objects.list
	@rm -f $@ && $(AR) rcsT $@ $(OBJECTS)

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.c.o $(UNIT_SUPPORT) $(BUILD)/libkernelgate.a
	@mkdir -p $(@D)
	@$(CC) $(INSTRUMENT) $(LDFLAGS) -o $@ $^ $(LIBRARIES) -lcmocka

$(BUILD)/obj/%.c.o: %.c | $(GENERATED)
	@mkdir -p $(@D) && echo "cc $<"
	@$(CC) -std=c11 $(COMPILE) $(CFLAGS) -c -o $@ $<

# The version is a flag, so no list of headers names it.
$(patsubst %,$(BUILD)/obj/%.o,$(shell grep -l KERNELGATE_VERSION $(SOURCES))): $(BUILD)/gen/version.list

$(BUILD)/obj/%.cpp.o: %.cpp
	@mkdir -p $(@D) && echo "c++ $<"
	@$(CXX) -std=c++17 $(COMPILE) $(CXXFLAGS) -c -o $@ $<

$(BUILD)/obj/llhttp/%.o: /usr/share/llhttp/%.c
	@mkdir -p $(@D)
	@$(CC) $(LLHTTP_FLAGS) -O2 -c -o $@ $<

$(BUILD)/obj/assets.o: $(EMBED) $(BUILD)/gen/assets.list tools/embed
	@mkdir -p $(@D)
	@tools/embed $(BUILD) $(sort $(EMBED)) >$(BUILD)/gen/assets.c
	@$(CC) -Iinclude -c -o $@ $(BUILD)/gen/assets.c

# Rewrites a list only when it differs, so that adding or removing a file rebuilds just what uses the list.
define write_list
@mkdir -p $(@D) && printf '$(1)\n' $(2) >$@.new && (cmp -s $@.new $@ && rm $@.new || mv $@.new $@)
endef
$(BUILD)/gen/settings.def $(BUILD)/gen/requests.def: $(BUILD)/gen/%.def: FORCE
	$(call write_list,#include "%s",$(sort $(wildcard common/$*/*.def)))
$(BUILD)/gen/doors.def: FORCE
	$(call write_list,%s,$(foreach door,$(DOORS),'DOOR($(door))'))
$(BUILD)/gen/assets.list: FORCE
	$(call write_list,%s,$(EMBED))
$(BUILD)/gen/version.list: FORCE
	$(call write_list,%s,$(VERSION))
$(BUILD)/gen/objects.list: FORCE
	$(call write_list,%s,$(OBJECTS))

.PHONY: FORCE
.PRECIOUS: $(BUILD)/obj/%.c.o
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

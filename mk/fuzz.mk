# make fuzz runs each target in tests/fuzz/ for FUZZ_SECONDS; make fuzz ONLY=request runs one.
FUZZ_SECONDS ?= 120
FUZZ_NAMES = $(or $(ONLY),$(patsubst tests/fuzz/fuzz_%,%,$(basename $(wildcard tests/fuzz/fuzz_*))))
FUZZ_ENV := $(DEV_HOME)/fuzz
# Some targets unpack what the fuzzer makes up. A fault in one must reach neither the host's files nor a network.
FUZZ_SANDBOX = bwrap --ro-bind / / --dev /dev --tmpfs /tmp --ro-bind $(CURDIR) $(CURDIR) \
	--bind $(abspath $(BUILD)) $(abspath $(BUILD)) --unshare-net --cap-drop ALL --die-with-parent

LINT_STEPS += lint-fuzz

.PHONY: fuzz run-fuzzers lint-fuzz
fuzz: all
	@tools/install-packages fuzz
	@tools/python-env $(FUZZ_ENV) tests/requirements/fuzz.txt
	@$(MAKE) $(PARALLEL) BUILD=$(BUILD)/fuzz CC=clang CXX=clang++ OPTIMIZE='-O1 -g' WARNINGS=-w \
		INSTRUMENT='$(SANITIZERS) -fsanitize=fuzzer-no-link' run-fuzzers

# No test builds the targets, and clang-tidy lets a call to a function that has been renamed pass.
lint-fuzz: | $(BUILD)/gen/settings.def $(BUILD)/gen/requests.def $(BUILD)/gen/doors.def
	@$(CC) -std=c11 -fsyntax-only $(PREPROCESS) -Werror tests/fuzz/fuzz_*.c

run-fuzzers: $(FUZZ_NAMES:%=$(BUILD)/fuzz_%.run)

.PRECIOUS: $(BUILD)/fuzz_%
$(BUILD)/fuzz_%.run: $(BUILD)/fuzz_% FORCE
	@mkdir -p $<.corpus
	@$(FUZZ_SANDBOX) $< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$<. -dict=tests/fuzz/words.dict \
		$<.corpus $(wildcard tests/fuzz/seeds/$*) >$<.log 2>&1 && echo "$*: $$(tail -n 1 $<.log)" || \
		{ tail -n 60 $<.log; exit 1; }

# atheris takes libFuzzer's flags, so a target in Python is run in the same way, through a script.
$(BUILD)/fuzz_%: tests/fuzz/fuzz_%.py
	@mkdir -p $(@D)
	@printf '#!/bin/sh\nPYTHONPATH=worker:client/src exec %s -B %s "$$@"\n' $(FUZZ_ENV)/bin/python $< >$@ && chmod +x $@

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.c.o $(BUILD)/libkernelgate.a
	@$(CXX) $(INSTRUMENT) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

# Without llhttp's coverage, the fuzzer could not find its way through a request.
$(BUILD)/obj/llhttp/%.o: LLHTTP_FLAGS += $(filter -fsanitize=fuzzer-no-link,$(INSTRUMENT))

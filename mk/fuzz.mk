# make fuzz runs each target in tests/fuzz/ for FUZZ_SECONDS; make fuzz ONLY=request runs one.
FUZZ_SECONDS ?= 120
FUZZ_NAMES = $(or $(ONLY),$(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c)))

.PHONY: fuzz run-fuzzers
fuzz: all
	@tools/install-packages fuzz
	@$(MAKE) $(PARALLEL) BUILD=$(BUILD)/fuzz CC=clang CXX=clang++ OPTIMIZE='-O1 -g' WARNINGS=-w \
		INSTRUMENT='$(SANITIZERS) -fsanitize=fuzzer-no-link' run-fuzzers

run-fuzzers: $(FUZZ_NAMES:%=$(BUILD)/fuzz_%.run)

.PRECIOUS: $(BUILD)/fuzz_%
$(BUILD)/fuzz_%.run: $(BUILD)/fuzz_% FORCE
	@mkdir -p $<.corpus
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$<. -dict=tests/fuzz/words.dict $<.corpus \
		$(wildcard tests/fuzz/seeds/$*) >$<.log 2>&1 && echo "$*: $$(tail -n 1 $<.log)" || { tail -n 60 $<.log; exit 1; }

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.c.o $(BUILD)/libkernelgate.a
	@$(CXX) $(INSTRUMENT) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

# Without llhttp's coverage, the fuzzer could not find its way through a request.
$(BUILD)/obj/llhttp/%.o: LLHTTP_FLAGS += $(filter -fsanitize=fuzzer-no-link,$(INSTRUMENT))

# Tests, lint and formatting.
PYTEST = KG_BINARY=$(abspath $(BUILD))/kernelgate $(TOOLS)/python -m pytest
# One more than there are CPUs, since tests often wait.
SIDE_BY_SIDE = -n $(shell expr $(JOBS) + 1) --dist loadfile
# Every make reads this, also where there is no git.
C_FILES := $(wildcard $(shell git ls-files --cached --others --exclude-standard '*.c' '*.h' '*.cpp' 2>/dev/null))

.PHONY: test test-full test-upgrade test-setup unit unit-sanitized e2e lint lint-c lint-shell format has-micromamba

test: test-setup
	@$(MAKE) $(PARALLEL) unit
	@$(MAKE) $(PARALLEL) unit-sanitized
	@$(if $(TEST_STEPS),$(MAKE) $(TEST_STEPS))
	$(PYTEST) -m 'not full' $(SIDE_BY_SIDE)

test-full: has-micromamba test-setup
	@tools/install-packages test-full
	$(PYTEST) -m full $(SIDE_BY_SIDE)

# Part of test-full too.
test-upgrade: test-setup
	$(PYTEST) tests/upgrade

has-micromamba:
	@command -v micromamba >/dev/null || { echo 'make test-full needs micromamba on PATH, to install the programs' \
		'that Debian lacks from conda-forge. Install it as its own manual says, or run make test, which does without.' >&2; exit 1; }

test-setup: all python-tools
	@tools/install-packages test
	@$(if $(TEST_NEEDS),$(MAKE) $(TEST_NEEDS))

# Some of the end-to-end tests, as in: make e2e T='tests/e2e/cli -k doctor'
e2e: all python-tools
	$(PYTEST) $(T)

unit: $(addsuffix .run,$(UNIT_TESTS))
$(BUILD)/tests/unit/%.run: $(BUILD)/tests/unit/% FORCE
	@$< >$<.log 2>&1 && echo "$*: $$(tail -n 1 $<.log)" || { cat $<.log; exit 1; }
.PRECIOUS: $(BUILD)/tests/unit/%

unit-sanitized:
	@$(MAKE) BUILD=$(BUILD)/sanitized OPTIMIZE='-O0 -g' INSTRUMENT='$(SANITIZERS)' unit

lint: python-tools
	@tools/install-packages test lint
	clang-format --dry-run --Werror $(C_FILES)
	$(TOOLS)/ruff check .
	$(TOOLS)/ruff format --check .
	@$(MAKE) $(PARALLEL) lint-c lint-shell $(LINT_STEPS)

lint-c: $(addprefix $(BUILD)/tidy/,$(filter %.c,$(C_FILES)))
$(BUILD)/tidy/%.c: %.c .clang-tidy | $(GENERATED)
	@mkdir -p $(@D) && echo "clang-tidy $<"
	@clang-tidy --quiet $< -- -std=c11 $(PREPROCESS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@$(CC) -MM -MP -MT $@ -MF $@.d $(PREPROCESS) $< && touch $@
-include $(shell find $(BUILD)/tidy -name '*.d' 2>/dev/null)

lint-shell:
	shellcheck $$(git grep -lE '^#!.*(/| )(ba)?sh$$')

format: python-tools
	@tools/install-packages lint
	clang-format -i $(C_FILES)
	$(TOOLS)/ruff check --fix-only .
	$(TOOLS)/ruff format .
	@$(if $(FORMAT_STEPS),$(MAKE) $(FORMAT_STEPS))

# Each part of the project adds its own rules in mk/. Personal overrides, such as OPTIMIZE, go in local.mk.
-include local.mk

VERSION := 0.2.0
BUILD ?= build
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
MAKEFLAGS += --no-print-directory
JOBS ?= $(shell nproc)
PARALLEL = $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS))

# Parts append to these: files built into the executable, and the steps behind each target.
EMBED :=
TEST_STEPS :=
TEST_NEEDS :=
LINT_STEPS :=
FORMAT_STEPS :=

include mk/core/environment.mk
include $(wildcard mk/*.mk)
include mk/core/compile.mk mk/core/check.mk

.PHONY: all run clean

# A second make, because compiler flags can be looked up only once the packages are there.
all:
	@tools/install-packages build
	@$(MAKE) $(PARALLEL) $(BUILD)/kernelgate

run: all
	@exec $(BUILD)/kernelgate up $(ARGS)

clean:
	rm -rf $(BUILD)

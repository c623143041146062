# Python environments for tests and checks. They live outside the checkout because kernels never run as
# root, and so cannot read an environment under root's home.
DEV_HOME ?= $(if $(filter 0,$(shell id -u)),/var/cache,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))/kernelgate-dev
TOOLS := $(DEV_HOME)/tools/bin
# Named by its packages, so that checkouts with different lists share no folder. tests/harness/process.py does the same.
DEFAULT_ENV := $(DEV_HOME)/default-$(shell grep '"python.packages"' common/settings/python.def | sha256sum | cut -c-16)
KERNEL_PYTHON := $(DEFAULT_ENV)/python/bin/python
export KG_DEV_HOME := $(DEV_HOME)

.PHONY: python-tools
python-tools: all
	@tools/python-env $(DEV_HOME)/tools tests/requirements/tools.txt
	@tools/kernel-env $(BUILD)/kernelgate $(DEFAULT_ENV)

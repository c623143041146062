# Minimal Debian roots, where nothing was installed before. Both targets need root.
# make in-root SUITE=trixie DO='test JOBS=1' RUN_AS=root REVISION=main KEEP=1
SUITE ?= bookworm
DO ?= test
RUN_AS ?= person
REVISION ?= HEAD
ROOT_PLACE = $(DEV_HOME)/roots/$(SUITE)

.PHONY: in-root test-roots
in-root:
	@tools/install-packages roots
	$(if $(KEEP),,tools/clean-root remove $(ROOT_PLACE))
	[ -e $(ROOT_PLACE) ] || tools/clean-root create $(ROOT_PLACE) $(SUITE)
	tools/clean-root checkout $(ROOT_PLACE) $(RUN_AS) $(REVISION)
	exec tools/clean-root run $(ROOT_PLACE) $(RUN_AS) make $(DO)

test-roots: python-tools
	@tools/install-packages roots
	$(PYTEST) $(or $(T),tests/roots)

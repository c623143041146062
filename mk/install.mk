# make install, with PREFIX and DESTDIR, and make deb.
PREFIX ?= /usr/local
UNIT_DIR ?= $(PREFIX)/lib/systemd/system
DOC_DIR = $(DESTDIR)$(PREFIX)/share/doc/kernelgate
DEB_ROOT = $(BUILD)/deb/debian/kernelgate

.PHONY: install deb lint-shell
install: all
	install -Ds -m 755 $(BUILD)/kernelgate "$(DESTDIR)$(PREFIX)/bin/kernelgate"
	sed 's|@VERSION@|$(VERSION)|; s|@PREFIX@|$(PREFIX)|' deploy/kernelgate.1 | gzip -9n \
		| install -D -m 644 /dev/stdin "$(DESTDIR)$(PREFIX)/share/man/man1/kernelgate.1.gz"
	for unit in deploy/systemd/*.service; do sed 's|/usr/bin/|$(PREFIX)/bin/|' $$unit \
		| install -D -m 644 /dev/stdin "$(DESTDIR)$(UNIT_DIR)/$${unit##*/}" || exit; done
	for file in README.md LICENSE config.example.toml deploy/nginx/* $$(find docs examples -type f ! -name '*.pyc'); do \
		install -D -m 644 $$file "$(DOC_DIR)/$$file" || exit; done

deb:
	rm -rf $(BUILD)/deb
	$(MAKE) install PREFIX=/usr UNIT_DIR=/lib/systemd/system DESTDIR=$(DEB_ROOT)
	install -D -m 755 -t $(DEB_ROOT)/DEBIAN deploy/debian/postinst deploy/debian/prerm
	echo '# Settings for the systemd units. `kernelgate settings` lists them all.' \
		| install -D -m 644 /dev/stdin $(DEB_ROOT)/etc/kernelgate/config.toml
	echo /etc/kernelgate/config.toml >$(DEB_ROOT)/DEBIAN/conffiles
	touch $(BUILD)/deb/debian/control
	libraries=$$(cd $(BUILD)/deb && dpkg-shlibdeps -O debian/kernelgate/usr/bin/kernelgate) && \
		sed "s/@VERSION@/$(VERSION)/; s/@ARCHITECTURE@/$$(dpkg --print-architecture)/; s#@LIBRARIES@#$${libraries#*=}#" \
		deploy/debian/control >$(DEB_ROOT)/DEBIAN/control
	dpkg-deb --root-owner-group --build $(DEB_ROOT) $(BUILD)

LINT_STEPS += lint-shell
lint-shell:
	shellcheck $$(git grep -lE '^#!.*(/| )(ba)?sh$$')

# make install and make uninstall, with PREFIX and DESTDIR, and make deb.
PREFIX ?= /usr/local
UNIT_DIR ?= $(PREFIX)/lib/systemd/system
INSTALLED_PROGRAM = $(DESTDIR)$(PREFIX)/bin/kernelgate
INSTALLED_MAN_PAGE = $(DESTDIR)$(PREFIX)/share/man/man1/kernelgate.1
INSTALLED_DOCS = $(DESTDIR)$(PREFIX)/share/doc/kernelgate
UNITS = $(notdir $(wildcard deploy/systemd/*.service))
DOCS = README.md LICENSE config.example.toml $(shell find docs examples deploy/nginx -type f ! -name '*.pyc')

.PHONY: install uninstall deb
install: all
	install -D -s -m 755 $(BUILD)/kernelgate "$(INSTALLED_PROGRAM)"
	install -D -m 644 deploy/kernelgate.1 "$(INSTALLED_MAN_PAGE)"
	@sed -i 's|@VERSION@|$(VERSION)|; s|@PREFIX@|$(PREFIX)|' "$(INSTALLED_MAN_PAGE)"
	install -D -m 644 -t "$(DESTDIR)$(UNIT_DIR)" $(addprefix deploy/systemd/,$(UNITS))
	@cd "$(DESTDIR)$(UNIT_DIR)" && sed -i 's|/usr/bin/|$(PREFIX)/bin/|' $(UNITS)
	@echo "install the manual and the examples in $(INSTALLED_DOCS)"
	@for file in $(DOCS); do install -D -m 644 $$file "$(INSTALLED_DOCS)/$$file" || exit; done
	@umask 022 && tools/bundled-licenses >"$(INSTALLED_DOCS)/bundled-licenses.txt"

uninstall:
	rm -f "$(INSTALLED_PROGRAM)" "$(INSTALLED_MAN_PAGE)" $(foreach unit,$(UNITS),"$(DESTDIR)$(UNIT_DIR)/$(unit)")
	rm -rf "$(INSTALLED_DOCS)"

# debhelper finishes what `install` has laid out. No unit is enabled or started: which of the three a host
# runs is the operator's choice. The manual stays uncompressed, so that its links work. An earlier
# version's package goes, since the manual installs `kernelgate_*.deb`.
deb: export DEB_RULES_REQUIRES_ROOT = no
deb:
	@tools/install-packages build deb
	rm -rf $(BUILD)/deb $(BUILD)/kernelgate*.deb && mkdir -p $(BUILD)/deb && cp -r deploy/debian $(BUILD)/deb
	sed -i "s/@VERSION@/$(VERSION)/; s/@DATE@/$$(date -R)/" $(BUILD)/deb/debian/changelog
	$(MAKE) install PREFIX=/usr UNIT_DIR=/lib/systemd/system DESTDIR=$(BUILD)/deb/debian/kernelgate
	cd $(BUILD)/deb && dh_install && dh_installdocs && dh_installchangelogs && dh_installsystemd --no-enable \
		&& dh_compress -X.md -X.toml -X.txt -XLICENSE && dh_fixperms && dh_shlibdeps && dh_installdeb && dh_gencontrol \
		&& dh_md5sums && dh_builddeb

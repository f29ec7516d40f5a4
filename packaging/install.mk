# The targets that install and package. Included by the Makefile.

DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/profd
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions
FISHDIR ?= $(DATADIR)/fish/vendor_completions.d
# Man pages and completions are made from the --help of the programs here. A cross build names a native one.
NATIVE_BUILD ?= $(BUILD)

VERSION = $(shell sed -n 's/.*define PROFD_VERSION "\(.*\)"/\1/p' schema/wire.h)
SOURCE_TREE := Makefile LICENSE README.md CHANGELOG.md .clang-format .clang-tidy .flake8 bpf client daemon docs packaging schema systemd tests
HELP := $(BUILD)/help

# Each is FILE:WHERE.
INSTALLED_PROGRAMS = $(BUILD)/profd:$(SBINDIR)/profd $(BUILD)/profctl:$(BINDIR)/profctl \
	$(foreach name,worker traces gateway,$(BUILD)/profd-$(name):$(LIBEXECDIR)/profd-$(name))
INSTALLED_DATA = client/profd.h:$(INCLUDEDIR)/profd.h systemd/profd.sysusers:$(SYSUSERSDIR)/profd.conf \
	$(BUILD)/profd.service:$(UNITDIR)/profd.service systemd/profd.socket:$(UNITDIR)/profd.socket \
	$(HELP)/profd.8:$(MANDIR)/man8/profd.8 $(HELP)/profctl.1:$(MANDIR)/man1/profctl.1 \
	$(foreach name,profd profctl,$(HELP)/$(name).bash:$(BASHDIR)/$(name) $(HELP)/_$(name):$(ZSHDIR)/_$(name) \
		$(HELP)/$(name).fish:$(FISHDIR)/$(name).fish) \
	$(foreach file,README.md CHANGELOG.md $(wildcard docs/*.* packaging/grafana/*),$(file):$(DOCDIR)/$(file))

.PHONY: help-files install uninstall dist deb

help-files: all
	$(PYTHON) -B packaging/help/generate.py $(NATIVE_BUILD) $(HELP) SYSCONFDIR=$(SYSCONFDIR) DOCDIR=$(DOCDIR)

install_each = for pair in $(2); do install -Dm$(1) "$${pair%%:*}" "$(DESTDIR)$${pair\#*:}" || exit; done

# The config may hold a password, so it is for root alone, and one that is there already is closed to others.
install: all help-files
	sed 's|@SBINDIR@|$(SBINDIR)|' systemd/profd.service.in > $(BUILD)/profd.service
	$(Q)$(call install_each,755,$(INSTALLED_PROGRAMS))
	$(Q)$(call install_each,644,$(INSTALLED_DATA))
	test -e "$(DESTDIR)$(SYSCONFDIR)/profd/profd.conf" || \
		install -Dm600 packaging/profd.conf "$(DESTDIR)$(SYSCONFDIR)/profd/profd.conf"
	chmod o= "$(DESTDIR)$(SYSCONFDIR)/profd/profd.conf"

# Leaves the config file and the store.
uninstall:
	$(Q)for pair in $(INSTALLED_PROGRAMS) $(INSTALLED_DATA); do rm -f "$(DESTDIR)$${pair#*:}" || exit; done
	$(Q)for directory in $(LIBEXECDIR) $(addprefix $(DOCDIR)/,docs packaging/grafana packaging) $(DOCDIR); do \
		rmdir "$(DESTDIR)$$directory" 2>/dev/null || true; done

dist:
	@mkdir -p $(BUILD)
	tar -czf $(BUILD)/profd-$(VERSION).tar.gz --exclude=__pycache__ --sort=name --owner=0 --group=0 \
		--transform='s|^|profd-$(VERSION)/|S' $(SOURCE_TREE)

# Debian's tools want debian/ at the top of a tree of their own. It gets our objects and flags, so little is built twice.
DEB_TREE = $(BUILD)/deb/profd-$(VERSION)

deb:
	@packaging/install-packages.sh build deb
	@$(SUBMAKE) all
	rm -rf $(BUILD)/deb && mkdir -p $(DEB_TREE)/build
	cp -a $(SOURCE_TREE) packaging/debian $(DEB_TREE)
	cp -a $(GENERATED) $(BUILD)/objects $(BUILD)/flags $(DEB_TREE)/build
	cd $(DEB_TREE) && env -u MAKEFLAGS -u BUILD DEB_CFLAGS_SET='$(CFLAGS)' DEB_CPPFLAGS_SET='$(CPPFLAGS)' \
		DEB_LDFLAGS_SET='$(LDFLAGS)' dpkg-buildpackage --build=binary --no-pre-clean --no-sign
	rm -rf $(DEB_TREE)

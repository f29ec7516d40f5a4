# The targets that install and package. Included by the Makefile.

.PHONY: install uninstall

install: all
	install -Dm755 $(BUILD)/profd $(DESTDIR)$(SBINDIR)/profd
	install -Dm755 $(BUILD)/profctl $(DESTDIR)$(BINDIR)/profctl
	install -Dm755 $(BUILD)/profd-worker $(DESTDIR)$(LIBEXECDIR)/profd-worker
	install -Dm755 $(BUILD)/profd-traces $(DESTDIR)$(LIBEXECDIR)/profd-traces
	install -Dm755 $(BUILD)/profd-gateway $(DESTDIR)$(LIBEXECDIR)/profd-gateway
	install -Dm644 client/profd.h $(DESTDIR)$(INCLUDEDIR)/profd.h
	install -Dm644 systemd/profd.sysusers $(DESTDIR)$(SYSUSERSDIR)/profd.conf
	sed 's|@SBINDIR@|$(SBINDIR)|' systemd/profd.service.in > $(BUILD)/profd.service
	install -Dm644 $(BUILD)/profd.service $(DESTDIR)$(UNITDIR)/profd.service
	test -e $(DESTDIR)$(SYSCONFDIR)/profd/profd.conf || \
		install -Dm644 packaging/profd.conf $(DESTDIR)$(SYSCONFDIR)/profd/profd.conf

# Leaves the config file and the store.
uninstall:
	rm -f $(DESTDIR)$(SBINDIR)/profd $(DESTDIR)$(BINDIR)/profctl $(DESTDIR)$(LIBEXECDIR)/profd-worker \
		$(DESTDIR)$(LIBEXECDIR)/profd-gateway $(DESTDIR)$(SYSUSERSDIR)/profd.conf $(DESTDIR)$(UNITDIR)/profd.service \
		$(DESTDIR)$(LIBEXECDIR)/profd-traces $(DESTDIR)$(INCLUDEDIR)/profd.h
	-rmdir $(DESTDIR)$(LIBEXECDIR)

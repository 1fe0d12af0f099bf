dist_man_MANS = docs/man/headgate.1 docs/man/headgate.conf.5

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = etc/completions/headgate

sysusersdir = $(prefix)/lib/sysusers.d
dist_sysusers_DATA = etc/sysusers.d/headgate.conf

dist_systemunit_DATA = etc/systemd/headgate.socket
dist_userunit_DATA = etc/systemd/headgate.socket
systemunit_DATA = etc/systemd/system/headgate.service
userunit_DATA = etc/systemd/user/headgate.service

contribdir = $(docdir)/contrib
dist_contrib_DATA = \
	contrib/apt.conf \
	contrib/gitconfig \
	contrib/npmrc \
	contrib/shell.sh \
	contrib/systemd-service.conf

EXTRA_DIST += debian etc/headgate.conf \
	etc/systemd/system/headgate.service.in etc/systemd/user/headgate.service.in
CLEANFILES += $(systemunit_DATA) $(userunit_DATA)

FILL_IN_PATHS = $(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SED) -e 's|@bindir[@]|$(bindir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
		'$(srcdir)/$@.in' >$@

etc/systemd/system/headgate.service: etc/systemd/system/headgate.service.in Makefile
	$(FILL_IN_PATHS)

etc/systemd/user/headgate.service: etc/systemd/user/headgate.service.in Makefile
	$(FILL_IN_PATHS)

# An edited configuration is neither overwritten nor removed.
INSTALLED_CONFIG = $(DESTDIR)$(sysconfdir)/headgate/headgate.conf

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)/headgate'
	test -e '$(INSTALLED_CONFIG)' || \
		$(INSTALL_DATA) '$(srcdir)/etc/headgate.conf' '$(INSTALLED_CONFIG)'

uninstall-local:
	if cmp -s '$(srcdir)/etc/headgate.conf' '$(INSTALLED_CONFIG)'; then \
		rm -f '$(INSTALLED_CONFIG)'; \
	fi

# The guides link to each other and to contrib/, so they keep their places.
guidedir = $(docdir)/docs

install-data-hook:
	$(MKDIR_P) '$(DESTDIR)$(guidedir)'
	find '$(srcdir)/docs' -maxdepth 1 -type f -exec $(INSTALL_DATA) {} '$(DESTDIR)$(guidedir)' \;

uninstall-hook:
	rm -rf '$(DESTDIR)$(guidedir)'

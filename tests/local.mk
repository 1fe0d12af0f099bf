EXTRA_DIST += $(srcdir)/tests/unit/*.h scripts .clang-format .clang-tidy .flake8

# Listed in EXTRA_DIST, tests/ would bring the build tree's objects along.
dist-hook:
	tar -cf - -C '$(srcdir)' --exclude=tests/unit --exclude='*.o' tests | tar -xf - -C '$(distdir)'
	find '$(distdir)' -name __pycache__ -prune -exec rm -r {} +

# For scripts/lint.
.PHONY: print-cppflags
print-cppflags:
	@printf '%s\n' $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS)

EXTRA_DIST += tests scripts .clang-format .clang-tidy .flake8

dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -r {} +

# For scripts/lint.
.PHONY: print-cppflags
print-cppflags:
	@printf '%s\n' $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS)

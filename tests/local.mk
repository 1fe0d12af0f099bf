EXTRA_DIST += tests .clang-format .clang-tidy .flake8

dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -r {} +

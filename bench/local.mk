# Programs that only the benchmarks need.
EXTRA_PROGRAMS =
BENCH_TOOLS =
CLEANFILES += $(BENCH_TOOLS)

EXTRA_PROGRAMS += bench/count_calls
BENCH_TOOLS += bench/count_calls
bench_count_calls_LDADD = $(headgate_LDADD)

EXTRA_DIST += bench/run bench/rows bench/wrk.lua $(srcdir)/bench/*.py

.PHONY: bench bench-publish
bench: headgate$(EXEEXT) $(BENCH_TOOLS)
	$(srcdir)/scripts/install-packages $(srcdir)/scripts/packages-bench.txt
	$(srcdir)/bench/run --headgate headgate$(EXEEXT) --save bench-results $(BENCH_FLAGS)

bench-publish:
	$(srcdir)/bench/run --publish bench-results

distclean-local:
	rm -rf bench-results

EXTRA_PROGRAMS += bench/dispatcher
BENCH_TOOLS += bench/dispatcher
bench_dispatcher_LDADD = $(headgate_LDADD)

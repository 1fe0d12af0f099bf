# Programs that only the benchmarks need.
EXTRA_PROGRAMS =
BENCH_PROGRAMS =
CLEANFILES += $(BENCH_PROGRAMS)

EXTRA_DIST += bench/run bench/rows bench/wrk.lua

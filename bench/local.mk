# Programs that only the benchmarks need.
EXTRA_PROGRAMS =
BENCH_TOOLS =
CLEANFILES += $(BENCH_TOOLS)

EXTRA_DIST += bench/run bench/rows bench/wrk.lua

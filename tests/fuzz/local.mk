# libFuzzer targets; scripts/fuzz configures a build for them.
FUZZERS = tests/fuzz/hello tests/fuzz/http2 tests/fuzz/request tests/fuzz/response tests/fuzz/settings \
	tests/fuzz/limits tests/fuzz/target tests/fuzz/turns
EXTRA_PROGRAMS += $(FUZZERS)
CLEANFILES += $(FUZZERS)

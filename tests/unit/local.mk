# Each is built from the C file of its name, and run by `make check`.
check_PROGRAMS =
check_PROGRAMS += tests/unit/test_buffer

TESTS = $(check_PROGRAMS)
AM_CPPFLAGS += $(CMOCKA_CFLAGS)
LDADD = $(headgate_LDADD) $(CMOCKA_LIBS)

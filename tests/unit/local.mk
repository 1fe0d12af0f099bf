# Each is built from the C file of its name, and run by `make check`.
check_PROGRAMS =
check_PROGRAMS += tests/unit/test_buffer
check_PROGRAMS += tests/unit/test_access tests/unit/test_patterns tests/unit/test_settings
check_PROGRAMS += tests/unit/test_turns tests/unit/test_turns_property
check_PROGRAMS += tests/unit/test_turns_overload
turns_rig = tests/unit/turns_rig.c tests/unit/turns_rig.h
tests_unit_test_turns_SOURCES = tests/unit/test_turns.c $(turns_rig)
tests_unit_test_turns_overload_SOURCES = tests/unit/test_turns_overload.c $(turns_rig)
tests_unit_test_turns_property_SOURCES = tests/unit/test_turns_property.c $(turns_rig)
check_PROGRAMS += tests/unit/test_heap
check_PROGRAMS += tests/unit/test_memo
check_PROGRAMS += tests/unit/test_reserve
check_PROGRAMS += tests/unit/test_hello tests/unit/test_issuer
check_PROGRAMS += tests/unit/test_dispatcher tests/unit/test_gate tests/unit/test_dispatch_model
check_PROGRAMS += tests/unit/test_share tests/unit/test_allowances tests/unit/test_limit_fields

dispatch_rig = tests/unit/dispatch_rig.c tests/unit/dispatch_rig.h
tests_unit_test_dispatcher_SOURCES = tests/unit/test_dispatcher.c $(dispatch_rig)
tests_unit_test_share_SOURCES = tests/unit/test_share.c $(dispatch_rig)
tests_unit_test_allowances_SOURCES = tests/unit/test_allowances.c $(dispatch_rig)
tests_unit_test_gate_SOURCES = tests/unit/test_gate.c $(dispatch_rig)
tests_unit_test_dispatch_model_SOURCES = tests/unit/test_dispatch_model.c $(dispatch_rig) \
	tests/unit/dispatch_model.c tests/unit/dispatch_model.h
check_PROGRAMS += tests/unit/test_log
check_PROGRAMS += tests/unit/test_loop
tests_unit_test_loop_LDFLAGS = -Wl,--wrap=malloc,--defsym=__wrap_malloc=malloc_unless_full \
	-Wl,--wrap=realloc,--defsym=__wrap_realloc=realloc_unless_full
check_PROGRAMS += tests/unit/test_spool
check_PROGRAMS += tests/unit/test_text
check_PROGRAMS += tests/unit/test_report
tests_unit_test_report_LDFLAGS = -Wl,--wrap=clock_gettime,--defsym=__wrap_clock_gettime=read_fake_clock

TESTS = $(check_PROGRAMS)
AM_CPPFLAGS += $(CMOCKA_CFLAGS)
LDADD = $(headgate_LDADD) $(CMOCKA_LIBS)

libheadgate_a_SOURCES += \
	src/report/access_log.c src/report/access_log.h \
	src/report/cell.c src/report/cell.h \
	src/report/counters.c src/report/counters.h \
	src/report/json.c \
	src/report/metrics.c \
	src/report/page.c src/report/page.h \
	src/report/record.c src/report/record.h \
	src/report/summary.c src/report/summary.h \
	src/report/table.c \
	src/report/view.c src/report/view.h

# The live page is built into the program, as the bytes of an array.
EXTRA_DIST += src/report/live.html
CLEANFILES += src/report/live.html.inc
src/report/page.$(OBJEXT): src/report/live.html.inc
src/report/live.html.inc: src/report/live.html
	$(AM_V_GEN)$(MKDIR_P) $(@D) && od -An -v -tu1 $(srcdir)/src/report/live.html >$@.tmp && \
		sed -i 's/[0-9]\{1,\}/&,/g' $@.tmp && mv $@.tmp $@

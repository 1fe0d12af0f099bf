libheadgate_a_SOURCES += \
	src/report/access_log.c src/report/access_log.h \
	src/report/cell.c src/report/cell.h \
	src/report/counters.c src/report/counters.h \
	src/report/json.c \
	src/report/metrics.c \
	src/report/multiplexed.c src/report/multiplexed.h \
	src/report/page.c src/report/page.h \
	src/report/put.h \
	src/report/record.c src/report/record.h \
	src/report/summary.c src/report/summary.h \
	src/report/table.c \
	src/report/view.c src/report/view.h \
	src/report/words.c src/report/words.h

EMBEDDED += src/report/live.html
src/report/page.$(OBJEXT): src/report/live.html.inc
src/report/live.html.inc: src/report/live.html
	$(AM_V_GEN)$(embed)

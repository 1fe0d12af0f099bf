libheadgate_a_SOURCES += \
	src/worker/door.c src/worker/door.h \
	src/worker/workers.c src/worker/workers.h \
	src/worker/worker.c src/worker/worker.h

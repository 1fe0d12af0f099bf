libheadgate_a_SOURCES += \
	src/worker/pool.c src/worker/pool.h \
	src/worker/worker.c src/worker/worker.h

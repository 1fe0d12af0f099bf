libheadgate_a_SOURCES += \
	src/worker/door.c src/worker/door.h \
	src/worker/pool.c src/worker/pool.h \
	src/worker/worker.c src/worker/worker.h

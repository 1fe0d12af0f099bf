libheadgate_a_SOURCES += \
	src/base/address.c src/base/address.h \
	src/base/authority.c src/base/authority.h \
	src/base/buffer.c src/base/buffer.h \
	src/base/chore.c src/base/chore.h \
	src/base/clock.h \
	src/base/common.h \
	src/base/cursor.h \
	src/base/descriptors.c src/base/descriptors.h \
	src/base/duration.c src/base/duration.h \
	src/base/file.c src/base/file.h \
	src/base/heap.c src/base/heap.h \
	src/base/idlers.c src/base/idlers.h \
	src/base/log.c src/base/log.h \
	src/base/loop.c src/base/loop.h \
	src/base/memo.c src/base/memo.h \
	src/base/memory.c src/base/memory.h \
	src/base/outcome.c src/base/outcome.h \
	src/base/spelling.c src/base/spelling.h \
	src/base/poller.c src/base/poller.h \
	src/base/reserve.c src/base/reserve.h \
	src/base/spool.c src/base/spool.h \
	src/base/stream.c src/base/stream.h \
	src/base/tls.c src/base/tls.h \
	src/base/text.c src/base/text.h \
	src/base/thread.c src/base/thread.h

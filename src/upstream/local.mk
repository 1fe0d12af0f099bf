libheadgate_a_SOURCES += \
	src/upstream/allocator.c src/upstream/allocator.h \
	src/upstream/attempt.c src/upstream/attempt.h \
	src/upstream/destination.c src/upstream/destination.h \
	src/upstream/dial.c src/upstream/dial.h \
	src/upstream/field_list.c src/upstream/field_list.h \
	src/upstream/head_reader.c src/upstream/head_reader.h \
	src/upstream/name_caches.c src/upstream/name_caches.h \
	src/upstream/outgoing.h \
	src/upstream/private.h \
	src/upstream/sockets.c src/upstream/sockets.h \
	src/upstream/probe.c src/upstream/probe.h \
	src/upstream/transfer.c src/upstream/transfer.h \
	src/upstream/transfer_flow.c src/upstream/transfer_private.h \
	src/upstream/trust.c src/upstream/trust.h \
	src/upstream/upgrade.c src/upstream/upgrade.h \
	src/upstream/upstream.c src/upstream/upstream.h

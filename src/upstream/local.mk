libheadgate_a_SOURCES += \
	src/upstream/addresses.c src/upstream/addresses.h \
	src/upstream/attempt.c src/upstream/attempt.h \
	src/upstream/body_reader.c src/upstream/body_reader.h \
	src/upstream/by_hand.c src/upstream/by_hand.h \
	src/upstream/carrier.c src/upstream/carrier.h \
	src/upstream/connector.c src/upstream/connector.h \
	src/upstream/destination.c src/upstream/destination.h \
	src/upstream/dial.c src/upstream/dial.h \
	src/upstream/head_reader.c src/upstream/head_reader.h \
	src/upstream/http1.c src/upstream/http1.h \
	src/upstream/http1_flow.c \
	src/upstream/http1_private.h \
	src/upstream/http2.c src/upstream/http2.h \
	src/upstream/http2_call.c src/upstream/http2_call.h \
	src/upstream/libcurl_eof.c src/upstream/libcurl_eof.h \
	src/upstream/libcurl_fields.c src/upstream/libcurl_fields.h \
	src/upstream/libcurl_folds.c src/upstream/libcurl_folds.h \
	src/upstream/libcurl_names.c src/upstream/libcurl_names.h \
	src/upstream/libcurl_release.c src/upstream/libcurl_release.h \
	src/upstream/libcurl_sockets.c src/upstream/libcurl_sockets.h \
	src/upstream/lookup.c src/upstream/lookup.h \
	src/upstream/name_servers.c src/upstream/name_servers.h \
	src/upstream/outgoing.h \
	src/upstream/private.h \
	src/upstream/private_pool.h \
	src/upstream/probe.c src/upstream/probe.h \
	src/upstream/transfer.c src/upstream/transfer.h \
	src/upstream/trust.c src/upstream/trust.h \
	src/upstream/upstream.c src/upstream/upstream.h

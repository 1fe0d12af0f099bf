libheadgate_a_SOURCES += \
	src/inbound/client.c \
	src/inbound/front.h \
	src/inbound/inbound.c src/inbound/inbound.h \
	src/inbound/request.c \
	src/inbound/http1/connect_head.c \
	src/inbound/http1/connection.c src/inbound/http1/connection.h \
	src/inbound/http1/direct.c \
	src/inbound/http1/http1.c src/inbound/http1/http1.h \
	src/inbound/http1/intake.c \
	src/inbound/http1/microhttpd.c src/inbound/http1/microhttpd.h \
	src/inbound/http1/reply.c \
	src/inbound/http1/shard.c src/inbound/http1/shard.h \
	src/inbound/http1/steps.h \
	src/inbound/http1/takeover.c \
	src/inbound/http2/connection.c \
	src/inbound/http2/http2.h \
	src/inbound/http2/intake.c \
	src/inbound/http2/reply.c \
	src/inbound/http2/stream.c src/inbound/http2/stream.h

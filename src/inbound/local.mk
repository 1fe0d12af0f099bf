libheadgate_a_SOURCES += \
	src/inbound/client.c \
	src/inbound/client_socket.c \
	src/inbound/direct.c \
	src/inbound/inbound.c src/inbound/inbound.h \
	src/inbound/private.h \
	src/inbound/reply.c \
	src/inbound/request.c \
	src/inbound/shard.c \
	src/inbound/takeover.c \
	src/inbound/tls.c src/inbound/tls_private.h src/inbound/tls_transport.c

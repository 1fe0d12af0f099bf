libheadgate_a_SOURCES += \
	src/proxy/bridge.c src/proxy/bridge.h \
	src/proxy/connect.c src/proxy/connect.h \
	src/proxy/credentials.c src/proxy/credentials.h \
	src/proxy/exchange.c src/proxy/exchange.h \
	src/proxy/forward.c \
	src/proxy/lifecycle.c src/proxy/lifecycle.h \
	src/proxy/identity.c src/proxy/identity.h \
	src/proxy/kept_body.c src/proxy/kept_body.h \
	src/proxy/limit_fields.c src/proxy/limit_fields.h \
	src/proxy/limit_times.c src/proxy/limit_times.h \
	src/proxy/silence.c src/proxy/silence.h \
	src/proxy/local.c \
	src/proxy/opening.c src/proxy/opening.h \
	src/proxy/password.c \
	src/proxy/permit.h \
	src/proxy/proxy.c src/proxy/proxy.h \
	src/proxy/reception.c \
	src/proxy/session.c src/proxy/session.h \
	src/proxy/tally.c src/proxy/tally.h \
	src/proxy/ticket.c src/proxy/ticket.h \
	src/proxy/via.c src/proxy/via.h

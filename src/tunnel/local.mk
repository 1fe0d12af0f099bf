libheadgate_a_SOURCES += \
	src/tunnel/batch.c src/tunnel/batch.h \
	src/tunnel/classifier.c src/tunnel/classifier.h \
	src/tunnel/habits.c src/tunnel/habits.h \
	src/tunnel/handshake.c src/tunnel/handshake.h \
	src/tunnel/held.c src/tunnel/held.h \
	src/tunnel/http2.c src/tunnel/http2.h \
	src/tunnel/keepalive.c src/tunnel/keepalive.h \
	src/tunnel/meaning.h \
	src/tunnel/pipes.c src/tunnel/pipes.h \
	src/tunnel/records.c src/tunnel/records.h \
	src/tunnel/relay.c src/tunnel/relay.h \
	src/tunnel/rhythm.c src/tunnel/rhythm.h \
	src/tunnel/side.h \
	src/tunnel/turns.c src/tunnel/turns.h

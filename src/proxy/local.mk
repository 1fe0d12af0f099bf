libheadgate_a_SOURCES += \
	src/proxy/connect.c src/proxy/connect.h src/proxy/connect_private.h \
	src/proxy/connect_dial.c src/proxy/connect_turns.c

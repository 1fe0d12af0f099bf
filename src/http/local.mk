libheadgate_a_SOURCES += \
	src/http/fields.c src/http/fields.h \
	src/http/frames.c src/http/frames.h \
	src/http/own_response.c src/http/own_response.h \
	src/http/request.c src/http/request.h \
	src/http/response.c src/http/response.h \
	src/http/target.c src/http/target.h \
	src/http/wire.c src/http/wire.h

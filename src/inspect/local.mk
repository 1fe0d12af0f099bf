libheadgate_a_SOURCES += \
	src/inspect/bundle.c src/inspect/bundle.h \
	src/inspect/ca.c src/inspect/ca.h \
	src/inspect/ca_store.c src/inspect/ca_store.h \
	src/inspect/choice.c src/inspect/choice.h \
	src/inspect/hello.c src/inspect/hello.h \
	src/inspect/issuer.c src/inspect/issuer.h

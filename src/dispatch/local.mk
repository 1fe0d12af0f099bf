libheadgate_a_SOURCES += \
	src/dispatch/adaptive.c src/dispatch/adaptive.h \
	src/dispatch/admission.c src/dispatch/admission.h \
	src/dispatch/call.h \
	src/dispatch/claims.c src/dispatch/claims.h \
	src/dispatch/dials.c src/dispatch/dials.h \
	src/dispatch/dispatcher.c src/dispatch/dispatcher.h \
	src/dispatch/gate.c src/dispatch/gate.h \
	src/dispatch/hosts.c src/dispatch/hosts.h \
	src/dispatch/promotion.h \
	src/dispatch/ranking.h \
	src/dispatch/share.c src/dispatch/share.h \
	src/dispatch/snapshot.c src/dispatch/snapshot.h \
	src/dispatch/steering.c src/dispatch/steering.h

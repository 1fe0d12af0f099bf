libheadgate_a_SOURCES += \
	src/dispatch/adaptive.c src/dispatch/adaptive.h \
	src/dispatch/admission.c src/dispatch/admission.h \
	src/dispatch/allowance.h \
	src/dispatch/allowances.c src/dispatch/allowances.h \
	src/dispatch/announced.c \
	src/dispatch/answer.h \
	src/dispatch/call.h \
	src/dispatch/claims.c src/dispatch/claims.h \
	src/dispatch/credential.c src/dispatch/credential.h \
	src/dispatch/credential_table.c src/dispatch/credential_table.h \
	src/dispatch/dials.c src/dispatch/dials.h \
	src/dispatch/dispatcher.c src/dispatch/dispatcher.h \
	src/dispatch/drawing.c src/dispatch/drawing.h \
	src/dispatch/gate.c src/dispatch/gate.h \
	src/dispatch/hosts.c src/dispatch/hosts.h \
	src/dispatch/meter.c src/dispatch/meter.h \
	src/dispatch/parking.c src/dispatch/parking.h \
	src/dispatch/pause.c \
	src/dispatch/promotion.h \
	src/dispatch/quota.c \
	src/dispatch/ranking.h \
	src/dispatch/rate.c \
	src/dispatch/records.c src/dispatch/records.h \
	src/dispatch/share.c src/dispatch/share.h \
	src/dispatch/snapshot.c src/dispatch/snapshot.h \
	src/dispatch/steering.c src/dispatch/steering.h

libheadgate_a_SOURCES += \
	src/dispatch/admission.h \
	src/dispatch/call.h \
	src/dispatch/snapshot.h

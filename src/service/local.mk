libheadgate_a_SOURCES += \
	src/service/service.h

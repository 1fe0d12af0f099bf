libheadgate_a_SOURCES += \
	src/config/access.h \
	src/config/config.h \
	src/config/host_policy.h

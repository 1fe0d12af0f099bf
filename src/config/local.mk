libheadgate_a_SOURCES += \
	src/config/access.c src/config/access.h \
	src/config/arena.c src/config/arena.h \
	src/config/config.c src/config/config.h \
	src/config/listeners.c src/config/listeners.h \
	src/config/passwords.c \
	src/config/pattern.c src/config/pattern.h \
	src/config/pattern_set.c src/config/pattern_set.h \
	src/config/print.c src/config/print.h \
	src/config/proxy_variable.c src/config/proxy_variable.h \
	src/config/rates.c \
	src/config/redis_url.c src/config/redis_url.h \
	src/config/rules.c src/config/rules.h \
	src/config/schema.c src/config/schema.h \
	src/config/setting.c src/config/setting.h \
	src/config/source.c src/config/source.h \
	src/config/unknown_key.c src/config/unknown_key.h \
	src/config/urls.c src/config/urls.h \
	src/config/values.c src/config/values.h \
	src/config/arena_hash.h \
	src/config/host_policy.h

headgate_SOURCES += \
	src/cli/check.c \
	src/cli/command.c src/cli/command.h \
	src/cli/main.c \
	src/cli/options.c src/cli/options.h

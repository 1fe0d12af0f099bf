headgate_SOURCES += \
	src/cli/ask.c src/cli/ask.h \
	src/cli/check.c \
	src/cli/command.c src/cli/command.h \
	src/cli/main.c \
	src/cli/options.c src/cli/options.h \
	src/cli/status.c \
	src/cli/steer.c \
	src/cli/terminal.h

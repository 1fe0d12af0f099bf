headgate_SOURCES += \
	src/cli/ask.c src/cli/ask.h \
	src/cli/ca.c \
	src/cli/check.c \
	src/cli/child.c src/cli/child.h \
	src/cli/command.c src/cli/command.h \
	src/cli/description.c src/cli/description.h \
	src/cli/env.c \
	src/cli/environment.c src/cli/environment.h \
	src/cli/java.c src/cli/java.h \
	src/cli/keystore.c src/cli/keystore.h \
	src/cli/main.c \
	src/cli/options.c src/cli/options.h \
	src/cli/progress.c src/cli/progress.h \
	src/cli/run.c \
	src/cli/serve.c \
	src/cli/status.c \
	src/cli/steer.c \
	src/cli/terminal.h \
	src/cli/tool_settings.c src/cli/tool_settings.h \
	src/cli/trust.c src/cli/trust.h

EMBEDDED += src/cli/node_preload.js
src/cli/run.$(OBJEXT): src/cli/node_preload.js.inc
src/cli/node_preload.js.inc: src/cli/node_preload.js
	$(AM_V_GEN)$(embed)

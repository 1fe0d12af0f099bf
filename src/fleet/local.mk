libheadgate_a_SOURCES += \
	src/fleet/fleet.c src/fleet/fleet.h \
	src/fleet/ledger.c src/fleet/ledger.h \
	src/fleet/link.c src/fleet/link.h

EMBEDDED += src/fleet/ledger.lua
src/fleet/ledger.$(OBJEXT): src/fleet/ledger.lua.inc
src/fleet/ledger.lua.inc: src/fleet/ledger.lua
	$(AM_V_GEN)$(embed)

WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wwrite-strings -Wvla -Wundef $(WERROR)

AM_CPPFLAGS = -D_GNU_SOURCE -DHASH_NONFATAL_OOM=1 -DSYSCONFDIR='"$(sysconfdir)"' \
	-I$(srcdir)/src $(DEPS_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(SANITIZE)
ARFLAGS = cr
headgate_LDADD = libheadgate.a $(ALLOCATOR) $(DEPS_LIBS) -lm

# Everything but the commands, so that unit tests and fuzzers can link it.
noinst_LIBRARIES = libheadgate.a
libheadgate_a_SOURCES =

bin_PROGRAMS = headgate
headgate_SOURCES =

EXTRA_DIST = CHANGELOG.md LICENSE README.md docs
CLEANFILES = $(EMBEDDED:=.inc)

# Files that are built into the program: FILE.inc holds their bytes, for an array.
EMBEDDED =
EXTRA_DIST += $(EMBEDDED)
embed = $(MKDIR_P) $(@D) && od -An -v -tu1 $(srcdir)/$(@:.inc=) >$@.tmp && \
	sed -i 's/[0-9]\{1,\}/&,/g' $@.tmp && mv $@.tmp $@
embedded: $(EMBEDDED:=.inc)

include src/cli/local.mk
include src/service/local.mk
include src/fleet/local.mk
include src/worker/local.mk
include src/proxy/local.mk
include src/inbound/local.mk
include src/upstream/local.mk
include src/tunnel/local.mk
include src/inspect/local.mk
include src/report/local.mk
include src/dispatch/local.mk
include src/http/local.mk
include src/config/local.mk
include src/base/local.mk
include etc/local.mk
include tests/local.mk
include tests/unit/local.mk
include bench/local.mk
include tests/fuzz/local.mk

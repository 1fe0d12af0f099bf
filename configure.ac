AC_INIT([headgate], [0.2.0])
AC_CONFIG_SRCDIR([src/base/address.h])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

chosen_CFLAGS=${CFLAGS+yes}
: "${CFLAGS=-g -O2 -fno-plt}"
AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB

dnl Link-time optimisation needs an archiver and a linker that know this compiler's objects.
AS_IF([test -z "$chosen_CFLAGS"],
  [AC_MSG_CHECKING([whether link-time optimisation works])
   echo 'int part(void) { return 0; }' >conftest.part.c
   echo 'int part(void); int main(void) { return part(); }' >conftest.c
   AS_IF([{ $CC -flto=auto -c conftest.part.c -o conftest.o && $AR cr conftest.a conftest.o &&
            $RANLIB conftest.a && $CC -flto=auto $LDFLAGS conftest.c conftest.a -o conftest.out
          } >&AS_MESSAGE_LOG_FD 2>&1],
         [AC_MSG_RESULT([yes])
          CFLAGS="$CFLAGS -flto=auto"],
         [AC_MSG_RESULT([no])])
   rm -f conftest.*])
AC_PROG_SED

PKG_CHECK_MODULES([DEPS], [libmicrohttpd >= 0.9.75 libcurl >= 7.88.1 libconfig >= 1.5 libsystemd
                           libnghttp2 hiredis jansson libcares libcrypt libidn2 libssl libcrypto])
AC_SEARCH_LIBS([ev_run], [ev], [], [AC_MSG_ERROR([libev is required])])
AC_SEARCH_LIBS([u8_mbtoucr], [unistring], [], [AC_MSG_ERROR([libunistring is required])])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash is required])])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([make check needs cmocka])])

dnl The daemon makes the same check when it starts.
AC_MSG_CHECKING([whether this libcurl can be used])
saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS -I$srcdir/src $DEPS_CFLAGS" LIBS="$DEPS_LIBS $LIBS"
AC_RUN_IFELSE(
  [AC_LANG_PROGRAM([[#include "upstream/libcurl_release.c"]],
                   [[const char *reason = libcurl_unfitness();
                     return reason && fputs(reason, stderr) != EOF;]])],
  [AC_MSG_RESULT([yes])],
  [AC_MSG_RESULT([no])
   AC_MSG_ERROR([$(test -x conftest$EXEEXT && ./conftest$EXEEXT 2>&1 || test -x conftest$EXEEXT ||
                   echo "a program that uses libcurl cannot be built: see config.log")])],
  [AC_MSG_RESULT([unknown when cross-compiling])])
CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_WITH([sanitizer],
  [AS_HELP_STRING([--with-sanitizer=LIST], [build with -fsanitize=LIST, such as address,undefined])],
  [AC_SUBST([SANITIZE], ["-fsanitize=$withval -fno-sanitize-recover=all -fno-omit-frame-pointer"])])

dnl libcurl and libmicrohttpd allocate some hundred times for each request. A sanitizer brings its
dnl own allocator. With link-time optimisation, the linker would take mimalloc for unneeded.
AS_IF([test -z "$SANITIZE"],
  [AC_CHECK_LIB([mimalloc], [mi_version],
                [AC_SUBST([ALLOCATOR], ["-Wl,--push-state,--no-as-needed -lmimalloc -Wl,--pop-state"])
                 AC_DEFINE([WITH_MIMALLOC])],
                [AC_MSG_ERROR([mimalloc is required])])])

dnl Under the prefix by default, where systemd also looks for /usr and /usr/local.
AC_ARG_WITH([systemdsystemunitdir],
  [AS_HELP_STRING([--with-systemdsystemunitdir=DIR], [system units @<:@PREFIX/lib/systemd/system@:>@])],
  [], [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemunitdir], [$with_systemdsystemunitdir])
AC_ARG_WITH([systemduserunitdir],
  [AS_HELP_STRING([--with-systemduserunitdir=DIR], [user units @<:@PREFIX/lib/systemd/user@:>@])],
  [], [with_systemduserunitdir='${prefix}/lib/systemd/user'])
AC_SUBST([userunitdir], [$with_systemduserunitdir])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

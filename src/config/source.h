/*
 * A configuration file as libconfig's tree. libconfig silently misreads some text (it wraps large
 * numbers, joins strings, drops what follows an unclosed comment) and exits on a bad @include, so
 * it sees only a copy that has been checked token by token, with the includes already in place.
 */
#pragma once

#include "base/buffer.h"
#include "config/arena.h"
#include "config/config.h"

#include <libconfig.h>
#include <stdarg.h>
#include <stdio.h>

struct place {
    const char *file; /* or the flag or variable that a value came from */
    unsigned line;    /* 0 if it is not in a file */
};

/* At first it is zeroed, and its tree has had config_init. */
struct source {
    config_t tree;
    struct buffer places; /* a struct place for each line of the copy */
};

void source_free(struct source *source);

/* The names of included files are kept in the arena. A lack of memory leaves the error alone. */
bool source_read(struct source *source, const char *path, struct arena **arena,
                 struct config_error *error);

struct place source_place(const struct source *source, const config_setting_t *node);

/* A relative path starts at the directory of the file that names it. NULL for lack of memory. */
char *place_resolve(struct place place, const char *path, struct arena **arena);

/* Writes "FILE:LINE: cause" and returns false. */
bool place_fail(struct place place, struct config_error *error, const char *format, ...)
    PRINTF_LIKE(3);

/*
 * Finds one key in other programs' settings files. It reads INI, TOML, YAML and apt's syntax just
 * far enough for a line like `key = "value"`, in whichever section.
 */
#pragma once

#include "base/common.h"

#include <argz.h>
#include <stdlib.h>

struct tool_setting {
    const char *key;     /* letter case, - and _ do not count */
    const char *include; /* the key that names a further file, or NULL */
    /* Glob patterns between spaces. One may begin with $VARIABLE, or with ./ for the working
     * directory and each one above it. */
    const char *files;
};

/* An argz vector. */
struct paths {
    char *all;
    size_t size;
};

static inline void paths_free(struct paths *paths)
{
    free(paths->all);
}

/* NULL gives the first, and follows the last. */
static inline const char *next_path(const struct paths *paths, const char *path)
{
    return argz_next(paths->all, paths->size, path);
}

/* Each value, with a leading ~ or ${HOME} expanded; none for a zeroed setting. The files that begin
 * with ./ count only `with_project`, and not if they are another user's. */
struct paths tool_setting_find(const struct tool_setting *setting, bool with_project);

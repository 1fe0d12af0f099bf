/* A config from text, for tests and fuzzers. */
#pragma once

#include "config/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static inline struct config *try_config(const char *text, size_t size,
                                        const struct config_overrides *overrides,
                                        struct config_error *error)
{
    int fd = memfd_create("config", MFD_CLOEXEC);
    if (fd < 0 || write(fd, text, size) != (ssize_t)size)
        abort();
    char path[sizeof "/proc/self/fd/2147483647"];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct config *config = config_load(path, overrides, error);
    close(fd);
    return config;
}

static inline struct config *load_config(const char *text, const struct config_overrides *overrides)
{
    struct config_error error;
    struct config *config = try_config(text, strlen(text), overrides, &error);
    if (!config) {
        fprintf(stderr, "%s\n", error.text);
        abort();
    }
    return config;
}

static inline struct authority authority_of(const char *text)
{
    struct authority authority;
    if (authority_parse(text, strlen(text), &authority))
        abort();
    return authority;
}

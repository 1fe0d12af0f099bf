#include "cli/environment.h"

#include "base/buffer.h"

#include <envz.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *variable_value(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *variable_in_either_case(const char *lower, const char *upper)
{
    return variable_value(lower) ?: variable_value(upper);
}

void environment_read_parent(struct config_overrides *overrides)
{
    const char *for_all = variable_in_either_case("all_proxy", "ALL_PROXY");
    /* Under CGI the upper-case one is the Proxy field of a stranger's request. */
    const char *upper = getenv("REQUEST_METHOD") ? "http_proxy" : "HTTP_PROXY";
    overrides->http_proxy = variable_in_either_case("http_proxy", upper) ?: for_all;
    overrides->https_proxy = variable_in_either_case("https_proxy", "HTTPS_PROXY") ?: for_all;
    overrides->no_proxy = variable_in_either_case("no_proxy", "NO_PROXY");
}

void changes_set(struct changes *changes, const char *name, const char *value)
{
    changes->lacked_memory |= envz_add(&changes->entries, &changes->size, name, value) != 0;
}

void changes_append(struct changes *changes, const char *name, char separator, const char *format,
                    ...)
{
    char *addition = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&addition, format, arguments) < 0)
        addition = NULL;
    va_end(arguments);

    SCOPED(buffer_free) struct buffer value = {0};
    const char *old = variable_value(name);
    if (addition && (!old || buffer_printf(&value, "%s%c", old, separator)) &&
        buffer_append(&value, addition, strlen(addition) + 1))
        changes_set(changes, name, buffer_data(&value));
    else
        changes->lacked_memory = true;
    free(addition);
}

/* Programs disagree about the letter case, so both are set. */
void changes_set_proxy(struct changes *changes, const char *http, const char *https,
                       const char *exceptions)
{
    changes_set(changes, "http_proxy", http);
    changes_set(changes, "HTTP_PROXY", http);
    changes_set(changes, "https_proxy", https);
    changes_set(changes, "HTTPS_PROXY", https);
    changes_set(changes, "no_proxy", exceptions);
    changes_set(changes, "NO_PROXY", exceptions);
    changes_set(changes, "NODE_USE_ENV_PROXY", http ? "1" : NULL);
}

void changes_free(struct changes *changes)
{
    free(changes->entries);
}

char **environment_with(const struct changes *changes)
{
    size_t count = argz_count(changes->entries, changes->size) + 1;
    for (char **entry = environ; *entry; entry++)
        count++;
    char **entries = changes->lacked_memory ? NULL : calloc(count, sizeof *entries);
    if (!entries)
        return NULL;

    char **next = entries;
    for (char **entry = environ; *entry; entry++)
        if (!envz_entry(changes->entries, changes->size, *entry))
            *next++ = *entry;
    for (char *entry = NULL; (entry = argz_next(changes->entries, changes->size, entry));)
        if (strchr(entry, '='))
            *next++ = entry;
    return entries;
}

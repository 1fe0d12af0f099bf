#include "cli/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An empty variable counts as unset, and lower case wins, as in curl. */
static const char *first_set(const char *lower, const char *upper)
{
    const char *value = getenv(lower);
    if (!value || !*value)
        value = getenv(upper);
    return value && *value ? value : NULL;
}

void environment_read_parent(struct config_overrides *overrides)
{
    const char *for_all = first_set("all_proxy", "ALL_PROXY");
    /* Under CGI the upper-case one is the Proxy field of a stranger's request. */
    const char *upper = getenv("REQUEST_METHOD") ? "http_proxy" : "HTTP_PROXY";
    overrides->http_proxy = first_set("http_proxy", upper) ?: for_all;
    overrides->https_proxy = first_set("https_proxy", "HTTPS_PROXY") ?: for_all;
    overrides->no_proxy = first_set("no_proxy", "NO_PROXY");
}

static bool is_changed(const char *entry, const struct variable *changes)
{
    for (; changes->name; changes++) {
        size_t length = strlen(changes->name);
        if (strncmp(entry, changes->name, length) == 0 && entry[length] == '=')
            return true;
    }
    return false;
}

char **environment_with(const struct variable *changes)
{
    size_t count = 1;
    size_t text_size = 0;
    for (char **entry = environ; *entry; entry++)
        count++;
    for (const struct variable *change = changes; change->name; change++, count++)
        text_size += strlen(change->name) + sizeof "=" + strlen(change->value ?: "");

    char **entries = malloc(count * sizeof *entries + text_size);
    if (!entries)
        return NULL;
    char **next = entries;
    char *text = (char *)(entries + count);
    for (char **entry = environ; *entry; entry++) {
        if (!is_changed(*entry, changes))
            *next++ = *entry;
    }
    for (const struct variable *change = changes; change->name; change++) {
        if (!change->value)
            continue;
        *next++ = text;
        text = stpcpy(stpcpy(stpcpy(text, change->name), "="), change->value) + 1;
    }
    *next = NULL;
    return entries;
}

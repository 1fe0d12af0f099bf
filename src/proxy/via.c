#include "proxy/via.h"

#include "base/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static char entries[2][sizeof "1.1 headgate-01234567"];

static void choose_name(void)
{
    uint32_t name = 0;
    if (getrandom(&name, sizeof name, GRND_NONBLOCK) < 0)
        name = (uint32_t)clock_now(); /* early in a boot */
    snprintf(entries[false], sizeof entries[false], "1.1 headgate-%08x", name);
    snprintf(entries[true], sizeof entries[true], "1.0 headgate-%08x", name);
}

const char *via_entry(bool is_http_1_0)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_name);
    return entries[is_http_1_0];
}

const char *via_chain(const struct fields *received, bool is_http_1_0, struct buffer *storage)
{
    const char *own = via_entry(is_http_1_0);
    bool ok = true;
    for (size_t i = 0; ok && i < received->count; i++) {
        const struct field *field = &received->at[i];
        if (field_is(field, "Via"))
            ok = buffer_printf(storage, "%.*s, ", (int)field->value_length, field->value);
    }
    ok = ok && buffer_size(storage) > 0 && buffer_append(storage, own, strlen(own) + 1);
    return ok ? buffer_data(storage) : own;
}

bool via_shows_loop(const struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->at[i];
        if (!field_is(field, "Via"))
            continue;
        const char *name = via_entry(false) + strlen("1.1 ");
        if (memmem(field->value, field->value_length, name, strlen(name)))
            return true;
    }
    return false;
}

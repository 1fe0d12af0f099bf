#include "report/view.h"

#include "report/multiplexed.h"

#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

bool view_is_troubled(const struct host_snapshot *host)
{
    return host->had_trouble || multiplexed_now(host->name);
}

static int busiest_first(const void *left, const void *right)
{
    const struct host_snapshot *a = left;
    const struct host_snapshot *b = right;
    if (a->queued != b->queued)
        return a->queued > b->queued ? -1 : 1;
    if (a->running != b->running)
        return a->running > b->running ? -1 : 1;
    if ((a->hold == HOLD_NONE) != (b->hold == HOLD_NONE))
        return a->hold != HOLD_NONE ? -1 : 1;
    if (a->had_trouble != b->had_trouble)
        return a->had_trouble ? -1 : 1;
    if (a->history.finished != b->history.finished)
        return a->history.finished > b->history.finished ? -1 : 1;
    return strcmp(a->name, b->name);
}

static ssize_t append_to_buffer(void *buffer, const char *data, size_t size)
{
    return buffer_append(buffer, data, size) ? (ssize_t)size : 0;
}

/* A stream remembers a failed write, so that a view need not check each one. */
static bool print_into(struct buffer *into, view *print, const struct snapshot *snapshot,
                       bool with_calls)
{
    FILE *out = fopencookie(into, "w", (cookie_io_functions_t){.write = append_to_buffer});
    if (!out)
        return false;
    __fsetlocking(out, FSETLOCKING_BYCALLER);
    bool printed = print(out, snapshot, with_calls) && !ferror(out);
    return fclose(out) == 0 && printed;
}

bool view_render(view *print, struct admission *admission, bool with_calls, struct buffer *into)
{
    struct snapshot *snapshot = admission_snapshot(admission, with_calls);
    if (!snapshot)
        return false;
    if (snapshot->host_count > 0)
        qsort(snapshot->hosts, snapshot->host_count, sizeof *snapshot->hosts, busiest_first);
    bool printed = print_into(into, print, snapshot, with_calls);
    free(snapshot);
    return printed;
}

const char *view_call_kind(const struct call_snapshot *call)
{
    static const char *const kinds[] = {
        [CALL_REQUEST] = "request",
        [CALL_TURN] = "turn",
        [CALL_CONNECTION] = "connection",
        [CALL_DIAL] = "dial",
    };
    return kinds[call->kind];
}

const char *view_call_state(const struct call_snapshot *call)
{
    if (call->state == CALL_QUEUED)
        return "queued";
    return call->kind == CALL_DIAL ? "opening" : "running";
}

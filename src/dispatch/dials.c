#include "dispatch/dials.h"

#include "dispatch/promotion.h"

#include <utlist.h>

static bool has_window(struct dispatcher *dispatcher, struct call *dial)
{
    const struct host *host = dial->host;
    return host->dialling < MAX(dispatcher->dial_window, host->gate->max_requests);
}

enum submission dials_submit(struct dispatcher *dispatcher, struct call *dial)
{
    enum submission submission = dispatcher_receive(dispatcher, dial, has_window);
    if (submission == SUBMISSION_QUEUED)
        DL_APPEND(dial->host->dial_line, dial);
    return submission;
}

void dials_promote(struct dispatcher *dispatcher, struct host *host)
{
    while (host->dial_line && (host->unlimited || has_window(dispatcher, host->dial_line))) {
        struct call *dial = host->dial_line;
        DL_DELETE(host->dial_line, dial);
        dial->is_exempt = host->unlimited;
        dispatcher_admit(dispatcher, dial);
    }
}

void dials_finish(struct dispatcher *dispatcher, struct call *dial, enum outcome outcome)
{
    struct host *host = dial->host;
    if (dial->state == CALL_QUEUED)
        DL_DELETE(host->dial_line, dial);
    dispatcher_finish(dispatcher, dial, outcome);
    dials_promote(dispatcher, host);
}

/* What is reported of each call when it ends: to the counters and the access log. */
#pragma once

#include "base/address.h"
#include "base/outcome.h"
#include "dispatch/answer.h"

struct call_record {
    const struct endpoint *client;
    const char *method;
    const char *host; /* NULL if the request named none that could be read */
    const char *path; /* NULL in a tunnel; not terminated, and without the query */
    size_t path_length;
    unsigned status; /* as sent to the client; 0 if none was */
    enum outcome outcome;
    bool started;      /* it was admitted */
    bool gave_up;      /* its client left while it waited */
    unsigned refusals; /* by the origin, those that were retried included */
    uint64_t bytes_up, bytes_down;
    nanos wait, upstream_time;
};

/* From any thread; never blocks. */
void report_call(const struct call_record *record);

/* Bytes that a tunnel carried outside any call. */
void report_bytes(const char *host, uint64_t up, uint64_t down);

/* Called with 1 when an opaque HTTP/2 tunnel may exceed the host's limit, and with -1 when it no
 * longer may. From any thread. */
void report_multiplexed(const char *host, int change);

struct pause_record {
    const char *host;
    unsigned status; /* of the refusal; 0 if a quota is merely spent */
    nanos length;
    enum pause_scope scope;
    const char *bucket; /* with PAUSE_BUCKET */
    bool is_asked;      /* the origin named the wait */
};

/* For a pause that begins. From any thread. */
void report_pause(const struct pause_record *pause);

enum gauge {
    GAUGE_WORKERS,
    GAUGE_CLIENTS, /* connections that speak HTTP to the proxy */
    GAUGE_TUNNELS,
    GAUGE_COUNT,
};

void report_gauge(enum gauge gauge, int change);
long report_gauge_value(enum gauge gauge);
/* When it last fell to 0; 0 if it never has. */
nanos report_gauge_emptied_at(enum gauge gauge);

/*
 *   REACHING --> LISTENING --> TO_PROBE --> PROBING --> SHAKING_HANDS --> inspected
 *                    |            |            |
 *                    +------------+------------+------> TO_RELAY -------> opaque
 *
 * A tunnel that cannot be inspected begins at TO_RELAY. One that is sure to be, if its hello
 * allows, begins at LISTENING and goes from there to SHAKING_HANDS. The client is answered on the
 * way into LISTENING, or else once the origin has been reached.
 */
#include "proxy/opening.h"

#include "base/descriptors.h"
#include "http/own_response.h"
#include "inspect/choice.h"
#include "inspect/hello.h"
#include "inspect/issuer.h"
#include "proxy/connect.h"
#include "proxy/session.h"
#include "upstream/dial.h"
#include "upstream/probe.h"

#include <errno.h>
#include <limits.h>
#include <utlist.h>

/* A client that is silent for this long may be waiting for the origin to speak first. */
static const nanos SILENCE = 250 * MILLISECOND;
/* If the origin cannot be heard meanwhile, the client has this much longer to begin. */
static const nanos LONG_SILENCE = 3 * SECOND;
/* A client that checks the certificate after the handshake has left by then, if it objects. */
static const nanos TIME_TO_OBJECT = 5 * SECOND;
static const nanos LAST_CHANCE = SECOND;

enum {
    LARGEST_SAYING = 2 * LARGEST_HELLO /* enough to judge any, with the headers of its records */
};

enum stage {
    REACHING,  /* an origin that nothing is known about, so that a failure can be told */
    LISTENING, /* for the client's hello */
    TO_PROBE,  /* the origin is dialled, or another opening's finding is awaited */
    PROBING,
    SHAKING_HANDS, /* with the client, until its first request begins */
    TO_RELAY,
};

struct opening {
    struct tenant tenant;
    struct proxy *proxy;
    enum stage stage;
    struct task step;
    ev_timer silence, deadline, slow_dial;
    struct idler idler;
    const struct program *program; /* NULL unless it is a known one */
    bool is_automatic;             /* it may be inspected, though nobody has asked for that */

    struct stream client;
    ev_io client_watcher;
    struct buffer said;
    bool is_answered, has_stopped_sending;
    nanos greeted_at;

    struct permit *permit;
    struct dial *dial;
    struct stream origin;
    ev_io origin_watcher;
    struct probe *probe;
    struct opening *prev, *next; /* on the proxy's list while it is TO_PROBE or PROBING */
    struct route route;
    char host[AUTHORITY_TEXT_SIZE];
    char via[];
};

static struct loop *loop_of(const struct opening *opening)
{
    return opening->proxy->loop;
}

static bool seeks_finding(enum stage stage)
{
    return stage == TO_PROBE || stage == PROBING;
}

/* Each of those then looks again, and finds a finding or takes over the probing. */
static void wake_seekers(const struct opening *opening)
{
    struct opening *other = NULL;
    DL_FOREACH (opening->proxy->seekers, other)
        if (authority_equal(&other->route.target, &opening->route.target))
            loop_defer(loop_of(other), &other->step);
}

static void set_stage(struct opening *opening, enum stage stage)
{
    struct proxy *proxy = opening->proxy;
    if (seeks_finding(stage) && !seeks_finding(opening->stage))
        DL_APPEND(proxy->seekers, opening);
    if (!seeks_finding(stage) && seeks_finding(opening->stage))
        DL_DELETE(proxy->seekers, opening);
    if (opening->stage == PROBING)
        wake_seekers(opening);
    opening->stage = stage;

    bool awaits_client = stage == LISTENING || stage == SHAKING_HANDS;
    idler_set(&proxy->idlers, &opening->idler, awaits_client);
    loop_watch(proxy->loop, &opening->origin_watcher, 0);
    ev_timer_stop(proxy->loop->ev, &opening->silence);
    ev_timer_stop(proxy->loop->ev, &opening->deadline);
    ev_timer_stop(proxy->loop->ev, &opening->slow_dial);
    if (stage == LISTENING)
        loop_set_timer(proxy->loop, &opening->silence, SILENCE);
    if (awaits_client && (proxy->draining || stage == SHAKING_HANDS))
        loop_set_timer(proxy->loop, &opening->deadline,
                       proxy->draining ? LAST_CHANCE : proxy->config->timeouts.request_head);
    loop_defer(proxy->loop, &opening->step);
}

/* The end. */

static void stop_dialling(struct opening *opening)
{
    if (opening->dial)
        dial_cancel(opening->dial);
    opening->dial = NULL;
    if (opening->permit)
        ticket_finish(&opening->permit->ticket, OUTCOME_OK);
}

/* Closes whatever has not been handed on. */
static void destroy(struct opening *opening)
{
    struct proxy *proxy = opening->proxy;
    set_stage(opening, TO_RELAY);
    loop_cancel(proxy->loop, &opening->step);
    loop_watch(proxy->loop, &opening->client_watcher, 0);
    if (opening->probe)
        probe_cancel(opening->probe);
    stop_dialling(opening);
    free(opening->permit);
    stream_close(&opening->client);
    stream_close(&opening->origin);
    buffer_free(&opening->said);
    descriptors_count(-2);
    report_gauge(GAUGE_TUNNELS, -1);
    tenant_leave(proxy, &opening->tenant);
    free(opening);
}

/* The socket has carried at most some earlier responses, so a short one fits without waiting. */
static void refuse(struct stream *client, const struct fault *fault)
{
    SCOPED(buffer_free) struct buffer body = {0};
    SCOPED(buffer_free) struct buffer text = {0};
    struct response *response = own_error("CONNECT", fault, &body);
    if (response && response_write(response, false, true, &text) &&
        buffer_append(&text, buffer_data(&body), buffer_size(&body)))
        stream_send(client, buffer_data(&text), buffer_size(&text));
    free(response);
    /* Closing over unread bytes would send a reset, which can overtake the response. */
    recv(client->fd, NULL, INT_MAX, MSG_TRUNC);
}

/* It is reported as one call. */
static void fail(struct opening *opening, const struct fault *fault)
{
    struct ticket *ticket = &opening->permit->ticket;
    ticket_finish(ticket, fault->outcome);
    struct call_record record = ticket_record(ticket);
    record.host = opening->host;
    record.outcome = fault->outcome;
    record.status = outcomes[fault->outcome].status;
    report_call(&record);
    log_fault(opening->host, fault);

    if (opening->is_answered)
        stream_reset(&opening->client);
    else if (record.status != 0)
        refuse(&opening->client, fault);
    destroy(opening);
}

static const struct fault client_left = {OUTCOME_CLIENT_LEFT, ""};

/* Not during a dial, unless that is slow. */
static void hear_client(struct opening *opening)
{
    bool has_room = !opening->has_stopped_sending && buffer_size(&opening->said) <= LARGEST_SAYING;
    loop_watch(loop_of(opening), &opening->client_watcher, has_room ? EV_READ : 0);
}

/* The origin. */

/* A look-up or an origin that stalls must not keep descriptors from others. */
static void on_slow_dial(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct opening *opening = CONTAINER_OF(timer, struct opening, slow_dial);
    if (!opening->dial)
        return;
    hear_client(opening);
    idler_set(&opening->proxy->idlers, &opening->idler, true);
}

static void on_dialled(void *owner, struct stream *stream, const struct fault *fault)
{
    struct opening *opening = owner;
    opening->dial = NULL;
    if (opening->stage != LISTENING)
        idler_set(&opening->proxy->idlers, &opening->idler, false);
    if (stream) {
        opening->origin = *stream;
        ev_io_set(&opening->origin_watcher, stream->fd, 0);
        loop_defer(loop_of(opening), &opening->step);
        if (opening->stage == LISTENING)
            loop_set_timer(loop_of(opening), &opening->silence, SILENCE);
    } else if (opening->stage == LISTENING) {
        /* An inspected request would be told the cause, where a tunnel can only be reset. */
        stop_dialling(opening);
    } else {
        fail(opening, fault);
    }
}

static void start_dial(struct ticket *ticket)
{
    struct opening *opening = CONTAINER_OF(ticket, struct permit, ticket)->holder;
    loop_set_timer(loop_of(opening), &opening->slow_dial, SHORTEST_IDLENESS);
    opening->dial =
        dial_start(opening->proxy->upstream, &opening->route, opening->via, on_dialled, opening);
    if (!opening->dial)
        fail(opening, &fault_no_memory);
}

static void on_permit_abort(struct ticket *ticket, const struct fault *fault)
{
    fail(CONTAINER_OF(ticket, struct permit, ticket)->holder, fault);
}

static bool counts_connections(const struct opening *opening)
{
    return config_host_policy(opening->proxy->config, opening->host).count == COUNT_CONNECTIONS;
}

/* True if it is connected. Else a step follows once it is, unless the opening has ended. */
static bool reach_origin(struct opening *opening)
{
    struct ticket *ticket = &opening->permit->ticket;
    struct fault fault;
    if (opening->origin.fd >= 0 || opening->dial || ticket_waits(ticket))
        return opening->origin.fd >= 0;
    enum call_kind kind = counts_connections(opening) ? CALL_CONNECTION : CALL_DIAL;
    enum ticket_state state =
        ticket_is_live(ticket) ? TICKET_RUNS : ticket_submit(ticket, kind, opening->host, &fault);
    if (state == TICKET_RUNS)
        start_dial(ticket);
    else if (state == TICKET_REFUSED)
        fail(opening, &fault);
    else
        hear_client(opening);
    return false;
}

static void on_origin_speaks(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    set_stage(CONTAINER_OF(watcher, struct opening, origin_watcher), TO_RELAY);
}

/* The first time, the origin is dialled to hear it, unless that would take a slot from requests. */
static void on_silence(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct opening *opening = CONTAINER_OF(timer, struct opening, silence);
    /* It may stay silent for good, and must not keep the host's other tunnels from dialling. */
    if (opening->origin.fd >= 0)
        stop_dialling(opening);
    if (opening->origin.fd >= 0 || buffer_size(&opening->said) > 0)
        return;
    if (clock_now() - opening->greeted_at >= LONG_SILENCE &&
        !ticket_is_live(&opening->permit->ticket)) {
        set_stage(opening, TO_RELAY);
        return;
    }
    loop_set_timer(loop_of(opening), timer, LONG_SILENCE);
    if (!counts_connections(opening))
        reach_origin(opening);
}

/* The stages. */

static bool answer(struct opening *opening)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    const ssize_t size = sizeof established - 1;
    if (!opening->is_answered && stream_send(&opening->client, established, (size_t)size) != size) {
        fail(opening, &client_left);
        return false;
    }
    opening->is_answered = true;
    return true;
}

static void begin_listening(struct opening *opening)
{
    if (!answer(opening))
        return;
    opening->greeted_at = clock_now();
    hear_client(opening);
    set_stage(opening, LISTENING);
}

/* The name that the client expects, where the CONNECT has named another or an address. */
static struct authority subject_of(const struct route *route)
{
    struct authority subject;
    bool is_named = route->server_name[0] &&
                    !authority_parse(route->server_name, strlen(route->server_name), &subject);
    return is_named ? subject : route->target;
}

static void begin_handshake(struct opening *opening)
{
    const struct authority subject = subject_of(&opening->route);
    stop_dialling(opening);
    if (!tls_wrap(&opening->client, issuer_session(opening->proxy->issuer, &subject, time(NULL)),
                  &opening->said)) {
        fail(opening, &fault_no_memory);
        return;
    }
    opening->greeted_at = clock_now();
    loop_watch(loop_of(opening), &opening->client_watcher, EV_READ);
    set_stage(opening, SHAKING_HANDS);
}

/* False if its hello rules inspection out. */
static bool accept_hello(struct opening *opening, const struct hello *hello)
{
    struct route *route = &opening->route;
    struct authority named;
    if (hello->server_name[0]) {
        if (authority_parse(hello->server_name, strlen(hello->server_name), &named))
            return false;
        if (!named.is_address && strcmp(named.name, route->target.name) != 0)
            memcpy(route->server_name, named.name, sizeof named.name);
    }
    if (opening->is_automatic)
        return hello->offers_h2 && hello->offers_http_1;
    return hello->offers_h2 || hello->offers_http_1 || !hello->names_protocols;
}

static void listen_to_client(struct opening *opening)
{
    struct proxy *proxy = opening->proxy;
    const struct buffer *said = &opening->said;
    struct hello hello;
    enum hello_state state =
        hello_read((const uint8_t *)buffer_data(said), buffer_size(said), &hello);
    if (state == HELLO_WHOLE && accept_hello(opening, &hello)) {
        if (opening->is_automatic) {
            set_stage(opening, TO_PROBE);
            return;
        }
        loop_watch(proxy->loop, &opening->origin_watcher, 0);
        stream_close(&opening->origin);
        begin_handshake(opening);
    } else if (state != HELLO_INCOMPLETE || opening->has_stopped_sending) {
        set_stage(opening, TO_RELAY);
    } else {
        loop_watch(proxy->loop, &opening->origin_watcher, opening->origin.fd >= 0 ? EV_READ : 0);
        if (buffer_size(said) > 0 && !ev_is_active(&opening->deadline))
            loop_set_timer(proxy->loop, &opening->deadline, proxy->config->timeouts.request_head);
    }
}

static void on_finding(void *owner, enum finding finding, struct stream *verified)
{
    struct opening *opening = owner;
    opening->probe = NULL;
    finding_write(&opening->route.target, opening->route.server_name, finding);
    if (finding == FINDING_FIT) {
        opening->origin = *verified;
        begin_handshake(opening);
    } else {
        set_stage(opening, TO_RELAY);
    }
}

static bool is_being_probed(const struct opening *opening)
{
    const struct opening *other = NULL;
    DL_FOREACH (opening->proxy->seekers, other)
        if (other->stage == PROBING &&
            authority_equal(&other->route.target, &opening->route.target))
            return true;
    return false;
}

static void seek_finding(struct opening *opening)
{
    enum finding finding = finding_read(&opening->route.target, opening->route.server_name);
    if (finding == FINDING_FIT) {
        stream_close(&opening->origin);
        begin_handshake(opening);
    } else if (finding != FINDING_NONE) {
        set_stage(opening, TO_RELAY);
    } else if (!is_being_probed(opening) && reach_origin(opening)) {
        set_stage(opening, PROBING);
        opening->probe = probe_start(opening->proxy->upstream, &opening->route, opening->via,
                                     &opening->origin, on_finding, opening);
        if (!opening->probe)
            fail(opening, &fault_no_memory);
    }
}

static void shake_hands(struct opening *opening)
{
    enum tls_progress progress = tls_await_data(&opening->client);
    if (progress == TLS_WAITS)
        return;
    const struct handshake_end end = {opening->program, opening->is_automatic, progress,
                                      SSL_is_init_finished(tls_session(&opening->client))};
    if (progress != TLS_CLOSED || clock_now() - opening->greeted_at < TIME_TO_OBJECT)
        choice_note_handshake(opening->route.target.name, &end);
    loop_watch(loop_of(opening), &opening->client_watcher, 0);
    if (progress == TLS_DONE)
        session_open_inspected(opening->proxy, &opening->permit->caller, &opening->route,
                               &opening->client, &opening->origin);
    destroy(opening);
}

static void relay(struct opening *opening)
{
    if (!reach_origin(opening) || !answer(opening))
        return;
    loop_watch(loop_of(opening), &opening->client_watcher, 0);
    if (!tunnel_open(opening->proxy, opening->permit, opening->host, &opening->client,
                     &opening->said, &opening->origin)) {
        fail(opening, &fault_no_memory);
        return;
    }
    opening->permit = NULL;
    destroy(opening);
}

/* A close may be a half-close, so it counts only if nothing was sent or nothing can follow. */
static bool client_has_left(const struct opening *opening)
{
    bool is_silent = buffer_size(&opening->said) == 0;
    return opening->has_stopped_sending &&
           (opening->stage == TO_PROBE ||
            (is_silent && (opening->is_automatic || ticket_waits(&opening->permit->ticket))));
}

static void step(struct task *task)
{
    struct opening *opening = CONTAINER_OF(task, struct opening, step);
    if (opening->stage == SHAKING_HANDS)
        shake_hands(opening);
    else if (client_has_left(opening))
        fail(opening, &client_left);
    else if (opening->stage == LISTENING)
        listen_to_client(opening);
    else if (opening->stage == TO_PROBE)
        seek_finding(opening);
    else if (opening->stage == TO_RELAY)
        relay(opening);
    else if (opening->stage == REACHING && reach_origin(opening))
        begin_listening(opening);
}

/* The client. */

static void on_client_speaks(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    struct opening *opening = CONTAINER_OF(watcher, struct opening, client_watcher);
    if (opening->stage != SHAKING_HANDS) {
        char data[LARGEST_HELLO];
        ssize_t size = stream_receive(&opening->client, data, sizeof data);
        if (size < 0 ? errno != EAGAIN : !buffer_append(&opening->said, data, (size_t)size)) {
            fail(opening, &client_left);
            return;
        }
        opening->has_stopped_sending = size == 0;
        hear_client(opening);
    }
    loop_defer(loop_of(opening), &opening->step);
}

static void on_deadline(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    destroy(CONTAINER_OF(timer, struct opening, deadline));
}

static void make_way(struct idler *idler)
{
    struct opening *opening = CONTAINER_OF(idler, struct opening, idler);
    if (opening->dial && opening->stage != LISTENING)
        fail(opening, &fault_no_descriptors);
    else
        destroy(opening);
}

static void drain(struct tenant *tenant)
{
    struct opening *opening = CONTAINER_OF(tenant, struct opening, tenant);
    if (opening->stage == LISTENING || opening->stage == SHAKING_HANDS)
        loop_set_timer(loop_of(opening), &opening->deadline, LAST_CHANCE);
}

static void abandon(struct tenant *tenant)
{
    fail(CONTAINER_OF(tenant, struct opening, tenant), &fault_stopping);
}

/* The beginning. */

static bool may_inspect_unasked(const struct opening *opening,
                                const struct connect_request *request)
{
    const struct issuer *issuer = opening->proxy->issuer;
    struct fault ignored;
    return opening->program && issuer_can_issue(issuer, time(NULL), &ignored) &&
           issuer_is_trusted(issuer, request->mark) && !counts_connections(opening) &&
           !choice_was_rejected(opening->program, request->target->name);
}

static void choose_first_stage(struct opening *opening, const struct connect_request *request)
{
    struct proxy *proxy = opening->proxy;
    enum inspection inspection = config_host_policy(proxy->config, opening->host).inspect;
    opening->program = program_find(request->user_agent);
    opening->is_automatic = inspection == INSPECT_AUTO && may_inspect_unasked(opening, request);
    enum finding finding =
        opening->is_automatic ? finding_read(request->target, NULL) : FINDING_UNFIT;

    struct fault fault;
    if (inspection == INSPECT_ALWAYS && !issuer_can_issue(proxy->issuer, time(NULL), &fault))
        fail(opening, &fault);
    else if (inspection == INSPECT_ALWAYS || finding == FINDING_FIT)
        begin_listening(opening);
    else
        set_stage(opening, finding == FINDING_NONE ? REACHING : TO_RELAY);
}

void opening_begin(struct proxy *proxy, const struct connect_request *request,
                   struct stream *client, struct buffer *early)
{
    static const struct ticket_events permit_events = {start_dial, on_permit_abort};
    size_t via_size = strlen(request->via) + 1;
    struct opening *opening = malloc(sizeof *opening + via_size);
    struct permit *permit = malloc(sizeof *permit);
    if (!opening || !permit) {
        free(opening);
        free(permit);
        refuse(client, &fault_no_memory);
        stream_close(client);
        buffer_free(early);
        return;
    }
    *opening = (struct opening){
        .tenant = {.drain = drain, .abandon = abandon},
        .proxy = proxy,
        .step.run = step,
        .idler.close = make_way,
        .client = *client,
        .said = *early,
        .permit = permit,
        .origin.fd = -1,
        .route = caller_route(request->caller, request->target, true),
    };
    authority_host(request->target, opening->host);
    memcpy(opening->via, request->via, via_size);
    *permit = (struct permit){.caller = *request->caller, .holder = opening};
    const struct field *agent = request->user_agent;
    permit->is_from_aiohttp = agent && memmem(agent->value, agent->value_length, "aiohttp/", 8);
    ticket_init(&permit->ticket, proxy, &permit->caller, "CONNECT", &permit_events);
    ev_io_init(&opening->client_watcher, on_client_speaks, client->fd, 0);
    ev_init(&opening->origin_watcher, on_origin_speaks);
    ev_init(&opening->silence, on_silence);
    ev_init(&opening->slow_dial, on_slow_dial);
    ev_init(&opening->deadline, on_deadline);
    tenant_enter(proxy, &opening->tenant);
    descriptors_count(2);
    report_gauge(GAUGE_TUNNELS, 1);
    choose_first_stage(opening, request);
}

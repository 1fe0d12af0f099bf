/*
 * The life of one request. Each file calls only those below it.
 *
 *   reception.c  checks who asks, and decides what is asked for
 *   password.c   checks credentials
 *   local.c      answers what is meant for the proxy itself
 *   forward.c    waits for a slot, and joins the two sides
 *   exchange.c   answers with errors, runs errands, and reports
 */
#pragma once

#include "base/chore.h"
#include "proxy/session.h"
#include "proxy/silence.h"

struct switched {
    struct stream origin;
    struct buffer pending;
};

/* A chore done for a request, which may be gone by the time that the chore is. It is the first
 * member of a block from malloc, which is freed after `finish`. */
struct errand {
    struct chore chore;
    struct proxy *proxy;
    struct exchange *exchange; /* NULL once abandoned */
    void (*finish)(struct errand *errand);
};

struct exchange {
    struct session *session;
    struct request *request;
    struct ticket ticket;
    struct silence silence;
    struct kept_body *body; /* NULL if it passes straight through, or there is none */
    struct errand *errand;
    struct transfer *transfer;
    struct switched *switched; /* the origin's end after a 101, until the client's comes */

    bool has_target;  /* the head is valid and names an origin */
    bool is_reported; /* not so a page, nor a CONNECT that has become a tunnel */
    bool will_retry;
    enum {
        EXPECTATION_PASSED_ON,
        EXPECTATION_FAILED, /* the origin has answered 417 */
        EXPECTATION_LEFT_OUT,
    } expectation;
    unsigned retries;
    unsigned status; /* 0 until the client has been given a final head */
    enum outcome outcome;
    uint64_t bytes_up, bytes_down;
};

extern const struct inbound_events exchange_events;

/* Only if it has one. */
const struct authority *exchange_target(const struct exchange *exchange);

/* Ends the call, if there is one, and tells the client: with an error, or by cutting short. */
void exchange_fail(struct exchange *exchange, const struct fault *fault);
/* Sends one of the proxy's own responses, and frees the body. `response` may be NULL. */
void exchange_answer(struct exchange *exchange, struct response *response, struct buffer *body);

/* Stops whatever goes on upstream, and frees the slot. */
void exchange_stop(struct exchange *exchange, enum outcome outcome);
void exchange_report(const struct exchange *exchange);

/* `work` runs on the queue's thread, then `finish` on the worker's. False if the queue is full. */
bool errand_start(struct errand *errand, struct exchange *exchange, struct chore_queue *queue,
                  void (*work)(struct chore *), void (*finish)(struct errand *));

/* For an exchange that ends first. `finish` still runs, but `work` may not. */
void errand_abandon(struct errand *errand);

/* Calls `go_on` or exchange_fail, now or later. */
void password_check(struct exchange *exchange, const struct fields *fields,
                    void (*go_on)(struct exchange *));

void local_serve_page(struct exchange *exchange);
void local_answer_last_hop(struct exchange *exchange);

extern const struct ticket_events forward_ticket_events;
void forward_begin(struct exchange *exchange);
bool forward_upload(void *owner, const char *data, size_t size);
void forward_upload_end(void *owner, const struct fields *trailers);
void forward_resume(void *owner);
void forward_join(struct exchange *exchange, struct stream *client, struct buffer *early);

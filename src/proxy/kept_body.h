/*
 * A request's body, where it cannot simply pass through: it is kept for a retry, or gathered before
 * anything is sent. A client that closes behind a large upload is not seen to have left until that
 * has been read, so a call that has waited reads first.
 */
#pragma once

#include "inbound/inbound.h"
#include "upstream/transfer.h"

enum {
    LARGEST_RETRIED_BODY = 4 * 1024 * 1024,
    /* Up to this size a body does not fill a socket's buffer, and hides no close. */
    LARGEST_UNBLOCKED_BODY = 32 * 1024,
};

struct kept_body;

/* Called from the loop: with NULL when the gathering is over, or at any time with a fault. */
typedef void kept_body_event(void *owner, const struct fault *fault);

/* NULL for lack of memory. */
struct kept_body *kept_body_new(struct loop *loop, struct request *request, bool for_retries,
                                kept_body_event *notify, void *owner);
void kept_body_free(struct kept_body *body);

/* Reads until the body is complete, or large, or pauses. */
void kept_body_gather(struct kept_body *body);

/* Sends the body from its start, and what comes of it later. NULL stops that. */
void kept_body_send(struct kept_body *body, struct transfer *transfer);
/* The transfer has room again. */
void kept_body_resume(struct kept_body *body);
/* Gives the transfer all that is left, room or not. */
void kept_body_flush(struct kept_body *body);

/* As on_upload and on_upload_end. */
bool kept_body_add(struct kept_body *body, const char *data, size_t size);
void kept_body_end(struct kept_body *body, const struct fields *trailers);

/* Whether nothing of it has been let go, and whether the transfer has had all of it. */
bool kept_body_is_whole(const struct kept_body *body);
bool kept_body_is_sent(const struct kept_body *body);

/* A transfer as its carrier sees it: the part that is the same for every version of HTTP. */
#pragma once

#include "upstream/private.h"
#include "upstream/transfer.h"

enum {
    UPLOAD_BACKLOG = 128 * 1024
};

/* Each takes the transfer's `carriage`. */
struct carrier {
    bool (*restart)(void *carriage);
    void (*on_upload)(void *carriage); /* there is more of it, or its end */
    void (*resume)(void *carriage);    /* the owner has room again */
    void (*stop)(void *carriage);      /* and free it */
};

enum upload_state {
    UPLOAD_OPEN,
    UPLOAD_BACKED_UP, /* the owner waits for on_room */
    UPLOAD_ENDED,
    UPLOAD_BROKEN, /* for lack of memory; the transfer is about to end */
};

struct transfer {
    struct upstream *upstream;
    const struct carrier *carrier;
    void *carriage;
    const struct outgoing_events *events;
    void *owner; /* NULL once released */
    struct private_pool *pool;

    enum upload_state upload_state;
    struct buffer upload;
    struct fields *trailers; /* of the upload, or NULL */

    nanos last_moved;
    ev_timer timer;
    struct transfer *prev, *next; /* among the released */
};

/* Asks the owner. After a refusal the carrier waits for `restart`. */
bool transfer_may_send(struct transfer *transfer);
/* Moves up to `room` bytes of the upload out, and returns how many. */
size_t transfer_take_upload(struct transfer *transfer, void *into, size_t room);

/* As on_head and on_body. */
bool transfer_pass_head(struct transfer *transfer, struct response *response, struct fault *fault);
bool transfer_pass_body(struct transfer *transfer, const char *data, size_t size);

/* Stops the carrier and tells the owner. Without a fault, `trailer` has the lines that followed the
 * body. */
void transfer_end(struct transfer *transfer, const struct fault *fault,
                  const struct buffer *trailer);
/* Stops the carrier and tells nobody. */
void transfer_free(struct transfer *transfer);

void fault_set_idle(struct fault *fault, nanos limit);
extern const struct fault fault_unasked_switch;

/* One request and its response, carried over a pooled connection. */
#pragma once

#include "upstream/outgoing.h"
#include "upstream/private_pool.h"

struct transfer;

/* NULL for lack of memory. */
struct transfer *transfer_start(struct upstream *upstream, const struct outgoing *outgoing);

/* After may_send has refused. False for lack of memory; the transfer must then be cancelled. */
bool transfer_restart(struct transfer *transfer);

/* Takes all of the bytes. False asks the sender to wait for on_room. */
bool transfer_send(struct transfer *transfer, const char *data, size_t size);
void transfer_end_upload(struct transfer *transfer, const struct fields *trailers);

/* The owner has room again. */
void transfer_resume(struct transfer *transfer);

/* After either, the owner hears nothing more. A released transfer still sends what it was given,
 * unless too many others do. */
void transfer_cancel(struct transfer *transfer);
void transfer_release(struct transfer *transfer);

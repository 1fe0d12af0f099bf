/* Carries a transfer over HTTP/1.1, with libcurl and its pool of connections. */
#pragma once

#include "upstream/carrier.h"

/* Becomes the transfer's carrier. False for lack of memory. */
bool http1_carry(struct transfer *transfer, const struct outgoing *outgoing);

/* Frees the handles that are kept for later transfers. */
void http1_free_spare(struct upstream *upstream);

/*
 * Carries a transfer over HTTP/1.1 without libcurl, which can neither go on after a 101 nor take on
 * a connection that is already open. The connection serves this one request.
 */
#pragma once

#include "upstream/carrier.h"

/* Becomes the transfer's carrier. False for lack of memory. */
bool by_hand_carry(struct transfer *transfer, const struct outgoing *outgoing);

/* What a TLS record, or a run of other bytes, is taken for. */
#pragma once

#include "base/common.h"

enum meaning {
    MEANS_NOTHING, /* a handshake, or upkeep */

    /* From the client. */
    MEANS_HANDSHAKE_END,
    MEANS_REQUEST, /* or more of one: only the origin's answer separates them */
    MEANS_STREAM,  /* one more request of HTTP/2 */
    MEANS_BODY,    /* more of such a request */

    /* From the origin. */
    MEANS_GREETING, /* a session ticket, or the settings of HTTP/2 */
    MEANS_HTTP2,    /* the settings that first show the protocol */
    MEANS_ANSWER,
    MEANS_ANSWER_TAIL, /* too short to begin an answer, but it may go on with one */
    MEANS_DOUBT,       /* upkeep, unless it is an answer of just that size */
};

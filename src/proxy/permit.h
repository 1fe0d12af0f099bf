/*
 * The call under which an origin was dialled: a place in the dial window, or a connection's slot.
 * It cannot move while it is live, so it has a block of its own and passes from holder to holder.
 */
#pragma once

#include "proxy/ticket.h"

struct permit {
    struct ticket ticket;
    struct caller caller;
    bool is_from_aiohttp;
    void *holder;
};

/* The orders that change something, and are carried out at once. */
#pragma once

#include "service/service.h"

#include <sys/types.h>

#define ORDER_NOT_UNDERSTOOD "the daemon, " PACKAGE_STRING ", does not understand that order"

struct order {
    const char *name;
    const char *host; /* NULL for the whole proxy */
    long long limit;
    uid_t user; /* who gave it */
};

/* Whether it was carried out. Either way `reply` is a sentence for the user. */
bool order_carry_out(struct service *service, const struct order *order,
                     struct config_error *reply);

/* Stops the service once nothing has run, waited or been tunnelled for exit_on_idle. */
#pragma once

#include "service/service.h"

struct idle_exit {
    struct service *service;
    struct service_watch reloaded;
    ev_timer timer;
    bool is_holding_clients;
};

/* `idle` stays in place until the service is freed. */
void idle_exit_start(struct idle_exit *idle, struct service *service);

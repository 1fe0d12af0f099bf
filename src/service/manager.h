/* Keeps the service manager informed, if there is one: state, status line and watchdog. */
#pragma once

#include "service/service.h"

struct manager {
    struct service *service;
    struct service_watch busy, changes;
    ev_timer status_timer, watchdog_timer;
    unsigned running, queued; /* as last told */
};

/* Reports readiness. */
void manager_start(struct manager *manager, struct service *service);
void manager_stop(struct manager *manager);

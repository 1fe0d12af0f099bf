/*
 * What a daemon publishes for `headgate env`: a description of itself, and the bundles that most
 * shells need, which it keeps in step with the system's roots.
 */
#pragma once

#include "base/buffer.h"
#include "service/service.h"

#include <limits.h>

/* In the state directory, for users who may not ask the daemon, and for when it rests behind its
 * socket. */
#define DESCRIPTION_FILE "daemon.json"

enum {
    DESCRIPTION_VERSION = 1
};

/* The certificate, as a terminated string; false if nothing is inspected. */
bool publication_export_ca(const struct service *service, struct buffer *pem);

/* Appends a JSON object. Not once the service is stopping. False for lack of memory. */
bool publication_describe(const struct service *service, struct buffer *text);

struct publication {
    struct service *service;
    bool has_description_file;
    struct service_watch reloaded;
    ev_io roots_changed;
    char roots_file[PATH_MAX];
};

/* Logs what fails; the daemon serves all the same. */
void publication_start(struct publication *publication, struct service *service,
                       bool has_description_file);
void publication_stop(struct publication *publication);

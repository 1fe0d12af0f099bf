/* Where Redis is: redis://[[user]:password@]host[:port][/database] or
 * unix://[[user]:password@]/path. */
#pragma once

#include "base/authority.h"

#include <sys/un.h>

struct redis_url {
    char socket[sizeof((struct sockaddr_un *)0)->sun_path]; /* empty for TCP */
    struct authority server;
    unsigned database;
    char user[256], password[1024]; /* empty if not given */
};

/* Returns NULL, or a constant phrase that says what is wrong and quotes nothing. */
const char *redis_url_parse(const char *text, struct redis_url *url);

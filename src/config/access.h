/* Who may use the proxy and where they may go. Decisions only: nothing here touches a socket. */
#pragma once

#include "config/config.h"

/* NULL if the access rules let the daemon listen there; else a constant sentence on why not. */
const char *access_listener_refusal(const struct config *config, const struct endpoint *bound);

bool access_admits_client(const struct config *config, const struct address *client);

/* Hashes the password, which takes long by design: never call it on an event loop. */
bool access_password_matches(const struct config *config, const char *user, const char *password);

struct access_question {
    bool client_is_local; /* on loopback */
    bool is_tunnel;
    const struct authority *target;
    /* The address connected to. NULL if there is none to judge: the target goes to a parent. */
    const struct address *address;
    bool address_is_own; /* one of this machine's */
};

/* NULL if allowed; else a constant sentence that names the cause and the setting to change. */
const char *access_refusal(const struct config *config, const struct access_question *question);

/* The same before the name is looked up: refuses only what no address could make allowed. */
const char *access_early_refusal(const struct config *config,
                                 const struct access_question *question);

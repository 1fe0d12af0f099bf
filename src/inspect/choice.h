/*
 * What automatic inspection goes by: the programs that it is for, and what has been learnt about
 * them and about origins. Any thread may call these.
 */
#pragma once

#include "base/authority.h"
#include "base/clock.h"
#include "base/tls.h"
#include "http/fields.h"

/* One that multiplexes, and trusts a CA that `run` or `env` gives it. */
struct program {
    const char *name;
    const char *agent;   /* how the User-Agent of its CONNECT begins */
    bool objects_mutely; /* it may reject a certificate by closing, with no alert */
};

/* NULL for any other. `user_agent` may be NULL. */
const struct program *program_find(const struct field *user_agent);

/* Whether it has rejected the certificate for this host. */
bool choice_was_rejected(const struct program *program, const char *host);

struct handshake_end {
    const struct program *program; /* or NULL */
    bool is_automatic;
    enum tls_progress progress; /* of tls_await_data */
    bool is_complete;           /* the handshake itself */
};

/* Notes how a client's handshake has ended, and advises the operator if it has failed. */
void choice_note_handshake(const char *host, const struct handshake_end *end);

/* Whether inspecting an origin changes nothing for its clients. */
enum finding {
    FINDING_NONE,
    FINDING_FIT,
    FINDING_UNFIT,
    FINDING_UNSURE, /* it did not answer; that counts as unfit, but not for long */
};

/* `server_name` is as in a route, or NULL for whichever the finding was reached under. */
enum finding finding_read(const struct authority *origin, const char *server_name);
void finding_write(const struct authority *origin, const char *server_name, enum finding finding);
/* They hold only for the roots that they were reached with. */
void findings_forget(void);

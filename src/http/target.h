/* A request's target (RFC 9112, section 3.2). Only its authority is ever respelled. */
#pragma once

#include "base/authority.h"
#include "base/outcome.h"

enum target_form {
    TARGET_LOCAL,     /* "/path" or "*": meant for the server at the other end of the connection */
    TARGET_ABSOLUTE,  /* "http://host/path" */
    TARGET_AUTHORITY, /* "host:port", of CONNECT */
};

/* The pointers lead into the parsed text. */
struct target {
    enum target_form form;
    bool secure;
    struct authority authority; /* with its port filled in; not for TARGET_LOCAL */
    const char *written;        /* the authority as it was written */
    size_t written_length;
    const char *path; /* with the query; may be empty or lack its slash */
};

bool target_parse(const char *method, const char *text, struct target *target, struct fault *fault);

/* Whether a Host field's value names the same authority. */
bool target_matches_host(const struct target *target, const char *value, size_t length);

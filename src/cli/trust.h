/*
 * Has programs trust the inspection CA beside the roots that they would have used. Under automatic
 * inspection that takes only variables that override nobody's own choice, and those already set.
 */
#pragma once

#include "cli/environment.h"
#include "service/client_folder.h"

struct trust {
    const char *ca;    /* as PEM */
    bool is_asked_for; /* by a flag or a rule */
    const struct client_folder *folder;
    struct changes *changes;
    bool is_for_one_command; /* a shell moves on, so its directory's settings do not count */
};

/* Writes the files, notes the changes, and warns of any program that is left out. Java must also be
 * told of the proxy, and of the `exceptions` in no_proxy if there are any. False if
 * automatic inspection must not happen, since a program that it would affect is left out. */
bool trust_give(const struct trust *trust, const struct endpoint *proxy, const char *exceptions);

/*
 * The proxy verifies origins in its clients' place, so it must know the roots that the user chose
 * for them. Writes those that it would lack, with those in `ca_file`, and returns whether there
 * are any.
 */
bool trust_gather_roots(const struct client_folder *folder, const char *ca_file,
                        char path[PATH_MAX]);

/* Java reads neither the proxy variables nor PEM, so it gets options and a trust store. */
#pragma once

#include "cli/environment.h"
#include "inspect/bundle.h"
#include "service/client_folder.h"

/* Adds those of the store that JAVA_TOOL_OPTIONS names, and returns whether it names one. */
bool java_add_chosen_roots(struct bundle *bundle);

/* Writes a store of Java's roots and the CA. Returns NULL, or what is wrong with `path`. */
const char *java_write_store(const struct client_folder *folder, const char *ca,
                             char path[PATH_MAX]);

/* `exceptions` is a no_proxy list, or NULL. */
void java_set_options(struct changes *changes, const char *store, const struct endpoint *proxy,
                      const char *exceptions);

/*
 * libcurl walks its whole cache of names after every transfer. Spread over many small caches, ten
 * thousand hosts cost it no more than a few do.
 */
#pragma once

#include <curl/curl.h>

struct name_caches {
    CURLSH *shares[256];
};

/* The one for this name. NULL, for lack of memory, means the multi handle's own. */
CURLSH *name_caches_get(struct name_caches *caches, const char *name);
/* No handle may still use them. */
void name_caches_free(struct name_caches *caches);

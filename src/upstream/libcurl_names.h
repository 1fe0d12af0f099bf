/*
 * libcurl's caches of names. Release 7.88 walks its whole cache of names after every transfer.
 * Spread over many small caches, ten thousand hosts cost it no more than a few do.
 */
#pragma once

#include "upstream/addresses.h"

#include <curl/curl.h>

struct name_caches {
    CURLSH *shares[256];
};

/* The one for this name. NULL, for lack of memory, means the multi handle's own. */
CURLSH *name_caches_get(struct name_caches *caches, const char *name);
/* No handle may still use them. */
void name_caches_free(struct name_caches *caches);

/* For CURLOPT_RESOLVE: an entry that expires as libcurl's own do. NULL for lack of memory. */
struct curl_slist *name_cache_entry(const struct authority *name,
                                    const struct addresses *addresses);

#include "upstream/name_caches.h"

#include "base/common.h"

#include <uthash.h>

CURLSH *name_caches_get(struct name_caches *caches, const char *name)
{
    unsigned hash = 0;
    HASH_VALUE(name, strlen(name), hash);
    CURLSH **share = &caches->shares[hash % COUNT_OF(caches->shares)];
    if (!*share && (*share = curl_share_init()))
        curl_share_setopt(*share, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS);
    return *share;
}

void name_caches_free(struct name_caches *caches)
{
    for (size_t i = 0; i < COUNT_OF(caches->shares); i++)
        if (caches->shares[i])
            curl_share_cleanup(caches->shares[i]);
}

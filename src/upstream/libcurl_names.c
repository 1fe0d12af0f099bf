#include "upstream/libcurl_names.h"

#include "base/common.h"

#include <stdio.h>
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

struct curl_slist *name_cache_entry(const struct authority *name, const struct addresses *addresses)
{
    char text[sizeof "+" + AUTHORITY_TEXT_SIZE +
              MOST_ADDRESSES * (ADDRESS_TEXT_SIZE + sizeof ",[]")] = "+";
    char *end = text + 1 + strlen(authority_format(name, text + 1));
    for (unsigned i = 0; i < addresses->count; i++) {
        const struct address *address = &addresses->list[i];
        char written[ADDRESS_TEXT_SIZE];
        end += snprintf(end, (size_t)(text + sizeof text - end),
                        address_is_ipv4(address) ? "%c%s" : "%c[%s]", i ? ',' : ':',
                        address_format(address, written));
    }
    return curl_slist_append(NULL, text);
}

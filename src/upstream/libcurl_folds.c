#include "upstream/libcurl_folds.h"

#include "http/fields.h"

static int check_line(CURL *easy, curl_infotype kind, char *line, size_t size, void *context)
{
    struct fold_guard *guard = context;
    if (kind != CURLINFO_HEADER_IN)
        return 0;
    curl_easy_setopt(easy, CURLOPT_VERBOSE, 0L);
    if (size > 0 && is_blank(line[0])) {
        curl_easy_pause(easy, CURLPAUSE_ALL);
        loop_defer(guard->loop, &guard->caught);
    }
    return 0;
}

void fold_guard_set_up(struct fold_guard *guard, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_DEBUGFUNCTION, check_line);
    curl_easy_setopt(easy, CURLOPT_DEBUGDATA, guard);
}

void fold_guard_arm(CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_VERBOSE, 1L);
}

/* The pages on the proxy's own port. */
#pragma once

#include "base/buffer.h"
#include "dispatch/admission.h"

struct page {
    const char *path;
    const char *content_type;
    /* May take many milliseconds, so it runs as a chore. False for lack of memory. */
    bool (*render)(struct admission *admission, struct buffer *body);
};

/* NULL if there is no such page. */
const struct page *page_find(const char *path, size_t length);

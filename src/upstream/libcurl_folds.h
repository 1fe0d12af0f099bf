/*
 * If a response's first field begins with white space, libcurl before 8.1 appends it to the last
 * field of the handle's former response, which it has freed. Its debug callback is shown the line
 * first, and a pause from there keeps the line from going further.
 * tests/core/test_libcurl_releases.py pins this.
 */
#pragma once

#include "base/loop.h"

#include <curl/curl.h>

struct fold_guard {
    struct loop *loop;
    struct task caught; /* deferred after such a line; it must end the transfer, and the handle */
};

void fold_guard_set_up(struct fold_guard *guard, CURL *easy);
/* From the header callback, for each status line. */
void fold_guard_arm(CURL *easy);

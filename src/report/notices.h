/* The log's lines about a host's troubles, each kind at most once in a while for each host. */
#pragma once

#include "base/clock.h"

void notice_giving_up(const char *host, nanos waited);

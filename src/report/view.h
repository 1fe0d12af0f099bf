/*
 * The ways to show the proxy's state. Each is printed from a snapshot, so it holds no lock and may
 * take its time, though not on an event loop.
 */
#pragma once

#include "base/buffer.h"
#include "dispatch/admission.h"

#include <stdio.h>

/* The snapshot's hosts come busiest first, and the view may rearrange them. False for lack of
 * memory. */
typedef bool view(FILE *out, const struct snapshot *snapshot, bool with_calls);

view view_json;    /* for scripts and the live page */
view view_table;   /* for terminals */
view view_metrics; /* for Prometheus */

/* Takes a snapshot and appends a view of it. False for lack of memory. */
bool view_render(view *print, struct admission *admission, bool with_calls, struct buffer *into);

/* Whether something has gone wrong with it lately, or its limit cannot be held. */
bool view_is_troubled(const struct host_snapshot *host);

/* The words for a call's kind and state, the same in every view. */
const char *view_call_kind(const struct call_snapshot *call);
const char *view_call_state(const struct call_snapshot *call);

/*
 * Where libmicrohttpd has no interface for what a proxy needs. Each entry names the releases that
 * need it, and the test that fails if it stops working.
 */
#pragma once

#include "base/stream.h"
#include "http/request.h"

#include <microhttpd.h>

/* MHD_USE_NO_THREAD_SAFETY spares the daemon a descriptor and its locks. 0.9.75 has no such flag
 * and ignores the bit. (test_resource_limits.py) */
unsigned microhttpd_single_threaded(void);

/* All releases index each argument of a query in their block, and 0.9.75 hangs when that is full.
 * This cuts the query off the target that the URI callback was shown. (test_head_sizes.py) */
void microhttpd_hide_query(const char *target);

/* All releases would send a 100 Continue of their own, even after an early response. This spoils
 * the field's value in their block. (test_interim_and_early.py) */
void microhttpd_hide_expectation(const struct fields *fields);
/* Puts a copy of the value, as it came, in its place. */
void microhttpd_show_expectation(struct request_fields *fields);

/* Before 1.0 it joins a folded line to the field's name, cuts a value or a target at a NUL, and
 * ends the head at a line that starts with one. False if it has. (test_request_framing.py) */
bool microhttpd_read_whole_head(const char *head, size_t size, const char *target_end,
                                const char *version, const struct fields *fields);

/* 0.9.75 keeps white space after a value, and then takes chunks for a body that never ends.
 * (test_request_framing.py) */
bool microhttpd_will_decode_chunks(struct MHD_Connection *connection);

/* All releases refuse an empty value; a space means the same. (test_field_forwarding.py) */
const char *microhttpd_value(const char *value);

/* 0.9.75 overlooks a connection that its reader has ended, or whose buffer is full. After this it
 * looks at the connection on every run. (test_response_framing.py) */
void microhttpd_keep_in_view(struct MHD_Connection *connection);

/* No release tells whether it has read past a request, so the kernel is asked how many bytes have
 * been read from the socket. -1 if unknown. (test_connection_reuse.py) */
int64_t microhttpd_bytes_read(const struct stream *stream);

/* No release gives a socket back. This puts `stand_in` under the number that a suspended connection
 * has, and returns the socket's new number or -1. (test_connection_reuse.py) */
int microhttpd_swap_socket(int fd, int stand_in);

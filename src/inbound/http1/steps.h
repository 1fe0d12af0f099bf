/* The steps of an HTTP/1 request, by file. */
#pragma once

#include "inbound/http1/connection.h"

/* connect_head.c */

/* Reads on in the head, and announces the request once that is whole. */
void connect_head_read(struct http1_request *request);

/* intake.c */

/* Gives the connection a request, or returns NULL for lack of memory. */
struct http1_request *intake_begin(struct http1 *http1);
void *intake_on_target(void *unused, const char *target, struct MHD_Connection *connection);
enum MHD_Result intake_on_step(void *unused, struct MHD_Connection *connection, const char *url,
                               const char *method, const char *version, const char *upload,
                               size_t *upload_size, void **slot);
void intake_on_completed(void *unused, struct MHD_Connection *connection, void **slot,
                         enum MHD_RequestTerminationCode code);

/* takeover.c */

/* From libmicrohttpd's last call for the request. */
enum MHD_Result takeover_from_library(struct http1_request *request);
/* Of a connection that libmicrohttpd does not have. Frees it. */
void takeover_directly(struct http1_request *request);

/* reply.c */

void reply_send_head(struct request *base, const struct response *head);
void reply_send_more(struct request *base);
enum MHD_Result reply_queue(struct http1_request *request);
/* Adds the response's fields, queues it and lets go of it. */
enum MHD_Result reply_submit(struct http1_request *request, unsigned status,
                             struct MHD_Response *reply);

/* direct.c */

/* Writes the final head; `may_park` if no bytes are ahead. False for lack of memory. */
bool direct_begin(struct http1_request *request, bool may_park);
bool direct_is_used(const struct http1_request *request);
void direct_flush(struct http1_request *request);
/* Whether it reads the client to its end, and so sees to a hang-up itself. */
bool direct_lingers(const struct http1_request *request);

/*
 * What the files of this module share.
 *
 *   inbound.c        all the connections together
 *   shard.c          libmicrohttpd's daemons, and when they run
 *   client.c         one connection's stages: deadlines, suspension, hang-ups and parking
 *   client_socket.c  its socket, as seen and taken behind libmicrohttpd's back
 *   request.c        reading a request
 *   reply.c          a response, sent by libmicrohttpd
 *   direct.c         the responses that libmicrohttpd cannot send
 *   tls.c            an inspected connection's TLS session
 *   tls_transport.c  its socket, which libmicrohttpd never has
 *   takeover.c       getting the socket back for a tunnel
 */
#pragma once

#include "inbound/inbound.h"

#include <microhttpd.h>

enum {
    /* libmicrohttpd keeps both heads, a copy of the cookies and its index in one such block. */
    POOL_SIZE = 64 * 1024,
    /* Bytes of a response that may wait for a slow client. */
    REPLY_BACKLOG = 256 * 1024,
};

struct inbound {
    struct loop *loop;
    const struct inbound_events *events;
    nanos head_timeout, idle_timeout;
    bool draining;
    struct shard *shards_with_room[2]; /* without and with TLS */
    struct client *clients;
    struct client *arriving; /* is being given to libmicrohttpd */
    ev_io poller;            /* an epoll set for the events that libmicrohttpd does not watch */
    int dead_socket;         /* takes the place of a socket that is taken from libmicrohttpd */
};

enum client_stage {
    CLIENT_AWAITS_HEAD,
    CLIENT_BUSY,
    CLIENT_RESTS,  /* just after a response */
    CLIENT_IDLE,   /* for longer, but it cannot be parked */
    CLIENT_PARKED, /* idle, and out of libmicrohttpd's hands */
    CLIENT_CLOSES,
};

struct client {
    struct inbound *inbound;
    void *caller;
    struct stream stream;
    struct tls *tls; /* NULL unless it is inspected */
    struct shard *shard;
    struct MHD_Connection *connection; /* NULL while parked */
    struct request *request;
    enum client_stage stage;
    bool is_suspended, has_asked, has_hung_up;
    bool is_listened_to;   /* the poller reports its bytes until told otherwise */
    bool owns_socket;      /* libmicrohttpd has a stand-in, or nothing */
    bool is_uncounted;     /* bytes_parsed is not known */
    uint64_t bytes_parsed; /* by libmicrohttpd, as whole requests */
    nanos deadline, timer_due;
    ev_timer timer;
    struct client *prev, *next;
    struct client *drowsy_prev, *drowsy_next; /* set while its shard is to suspend it */
};

enum upload_stage {
    UPLOAD_NOT_BEGUN,
    UPLOAD_FLOWS,
    UPLOAD_DONE,
};

enum reply_end {
    REPLY_GOES_ON,
    REPLY_FINISHED,
    REPLY_CUT_SHORT,
};

struct request {
    struct client *client;
    void *owner;
    struct request_head head;
    bool is_read, is_valid, is_announced;
    enum upload_stage upload;
    bool wants_body, wants_socket;
    size_t pool_used;

    struct response *response;   /* the final one */
    struct MHD_Response *queued; /* once libmicrohttpd has it */
    bool is_direct, stays_open, is_delivered, writer_waits;
    enum reply_end end;
    nanos lingers_until;    /* set with is_delivered */
    struct buffer body;     /* for libmicrohttpd to send */
    struct buffer direct;   /* for direct.c to send */
    struct buffer trailers; /* terminated names and values */
    struct task flush;
    int stand_in_peer; /* during a CONNECT's takeover, else -1 */
    char target[];
};

bool shard_add(struct client *client);
void shard_remove(struct client *client);
void shard_set_suspended(struct client *client, bool is_suspended);
void shard_run_soon(struct shard *shard);
/* A request has moved on, so the daemon is not being run in vain. */
void shard_note_progress(struct shard *shard);
/* Has client_doze called when the daemon's run ends, unless the client is roused before. */
void shard_lull(struct client *client);
void shard_rouse(struct client *client);
void shards_free(struct inbound *inbound);

void client_on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code);
void client_suspend(struct client *client);
void client_resume(struct client *client);
/* Tells libmicrohttpd that the socket is ready, unless the connection waits for something else. */
void client_nudge(struct client *client);
void client_doze(struct client *client);
void client_enter(struct client *client, enum client_stage stage);
void client_set_deadline(struct client *client, nanos delay);
void client_on_events(struct client *client, uint32_t events);
void client_drain(struct client *client);
void client_close(struct client *client);
/* Makes sure that libmicrohttpd lets go of a connection that has ended. */
void client_see_off(struct client *client);
/* Whether it may be kept alive after this response. */
bool client_may_stay(const struct client *client);
/* Takes it from libmicrohttpd until its next request. It must have no bytes ahead. */
bool client_park(struct client *client);

/* Asks for one report of these epoll events, or of a hang-up, to client_on_events. */
void client_watch(struct client *client, uint32_t events);
/* The same, with the epoll_ctl operation given. */
bool client_poll(struct client *client, int operation, uint32_t events);
/* Asks for a report whenever bytes wait, until the next client_watch. */
void client_listen(struct client *client);
/* Bytes that wait in the socket; -1 if unknown. */
int64_t client_bytes_unread(const struct client *client);
/* Bytes that libmicrohttpd has read beyond the requests that it has parsed; -1 if unknown. */
int64_t client_bytes_ahead(const struct client *client);
/* Puts `stand_in` in libmicrohttpd's hands in place of the socket, which stays the client's. */
bool client_detach(struct client *client, int stand_in);
/* The socket is the caller's from now on. */
struct stream client_give_up_socket(struct client *client);

void *request_on_target(void *context, const char *target, struct MHD_Connection *connection);
enum MHD_Result request_on_step(void *context, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_size, void **slot);
void request_on_completed(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_RequestTerminationCode code);

/* Sends 100 Continue if the client waits for it. */
void reply_continue(struct request *request);
enum MHD_Result reply_queue(struct request *request);
/* Adds the response's fields, queues it and lets go of it. */
enum MHD_Result reply_submit(struct request *request, unsigned status, struct MHD_Response *reply);
/* Before a connection is closed early: resets it if part of a body could pass for the whole. */
void reply_break_off(const struct request *request);
/* Tells a writer that waits that there is room, if there is. */
void reply_offer_room(struct request *request);

/* Writes the final head. False for lack of memory. */
bool direct_begin(struct request *request);
void direct_flush(struct task *flush);

gnutls_certificate_retrieve_function3 tls_give_certificate;
/* libmicrohttpd has made the client's session, which becomes the layer of the client's stream.
 * Closing that stream closes the client. */
void tls_attach(struct client *client);
/* Asks for a client_nudge when one of these libev events comes. */
void tls_await(struct client *client, int events);
void tls_stop_watching(struct client *client);
/* This much is certain to be sent without a pause, so it may be gathered into fewer writes. `tls`
 * may be NULL. */
void tls_expect(struct tls *tls, bool head, size_t body_size);
/* Whatever is sent is dropped, and the client will notice no gap. */
void tls_mute(struct tls *tls);
/* Ends the effect of both. */
void tls_send_freely(struct tls *tls);
/* Sends close_notify if it is due. `tls` may be NULL. The session is gone by the time that
 * libmicrohttpd reports the connection closed. */
void tls_say_goodbye(struct tls *tls);
/* Whether bytes have been taken from the socket that libmicrohttpd has yet to see. */
bool tls_has_input(const struct tls *tls);
/* A request has come, so the client has accepted the certificate. */
void tls_note_use(struct tls *tls);
/* Tells the operator what may have kept a client from sending any request. */
void tls_log_unused(const struct tls *tls);

enum MHD_Result takeover_connect(struct request *request);
enum MHD_Result takeover_switch(struct request *request);
/* Once direct.c has sent the 101. */
void takeover_tls(struct request *request);

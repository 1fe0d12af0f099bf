#include "service/state_file.h"

#include "base/buffer.h"
#include "base/log.h"
#include "base/thread.h"
#include "config/state_directory.h"
#include "dispatch/records.h"
#include "proxy/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

/* Between two writes; so much can be lost in a crash. */
#define REST (5 * MILLISECOND)
#define REST_AFTER_FAILURE (10 * SECOND)
#define LINGER SECOND

enum {
    VERSION_OF_FILE = 1,
    MOST_DAEMONS = 16, /* with one state directory; each has the first file that no other has */
    LEAST_GROWTH = 1024 * 1024,
};

struct state_file {
    struct admission *admission;
    struct task on_change;
    char directory[PATH_MAX], path[PATH_MAX + sizeof "/quotas.99"];
    unsigned number;
    int fd;                  /* holds the lock; -1 until there is a file */
    size_t size, fresh_size; /* the second is 0 if it has to be written anew */
    bool has_warned;

    pthread_t writer;
    bool has_writer;      /* to be joined */
    pthread_mutex_t lock; /* covers all below */
    pthread_cond_t bell;
    enum {
        ABSENT,
        RESTING,
        WANTED,
        DISMISSED,
    } writer_state;
};

/* The time since 1970, less the dispatcher's. */
static nanos calendar_shift(void)
{
    return clock_read(CLOCK_REALTIME) - clock_now();
}

static bool choose_next_path(struct state_file *file)
{
    if (++file->number == 1)
        snprintf(file->path, sizeof file->path, "%s/quotas", file->directory);
    else
        snprintf(file->path, sizeof file->path, "%s/quotas.%u", file->directory,
                 file->number % 100);
    return file->number <= MOST_DAEMONS;
}

/* Reading. */

static void merge_line(struct dispatcher *dispatcher, const json_t *line)
{
    const char *host = json_string_value(json_object_get(line, "host"));
    const char *name = host ?: json_string_value(json_object_get(line, "group"));
    struct gate *gate = name && strlen(name) < AUTHORITY_TEXT_SIZE
                            ? hosts_get_gate(&dispatcher->hosts, name, !host)
                            : NULL;
    if (!gate)
        return;
    /* If the clock has been set back, no time is taken to have passed. */
    nanos written_at = saved_number(json_object_get(line, "written_at"), NEVER / 2);
    nanos shift = calendar_shift();
    const struct provenance from = {.now = dispatcher->now,
                                    .shift = MAX(shift, written_at - dispatcher->now)};
    const json_t *records = json_object_get(line, "records");
    for (size_t i = 0; i < json_array_size(records); i++)
        records_merge(dispatcher, gate, json_array_get(records, i), &from);
    hosts_put_gate(&dispatcher->hosts, gate);
}

/* False if the file is a later release's, and so must be left alone. */
static bool read_head(const struct state_file *file, const json_t *head, bool keeps_key)
{
    const char *key = json_string_value(json_object_get(head, "key"));
    json_int_t version = json_integer_value(json_object_get(head, "version"));
    if (version > VERSION_OF_FILE)
        log_line(LOG_WARNING,
                 "%s has version %" JSON_INTEGER_FORMAT
                 ", which needs a later headgate; quotas will be forgotten at a restart",
                 file->path, version);
    else if (key && !keeps_key)
        OPENSSL_hexstr2buf_ex(identity_key, sizeof identity_key, NULL, key, 0);
    return version <= VERSION_OF_FILE;
}

static bool load(struct state_file *file, bool keeps_key)
{
    FILE *input = fopen(file->path, "re");
    char *text = NULL;
    size_t room = 0;
    unsigned damaged = 0;
    bool is_usable = true;
    for (unsigned count = 0; input && is_usable && getline(&text, &room, input) > 0; count++) {
        json_t *line = json_loads(text, 0, NULL);
        damaged += !json_is_object(line) && !feof(input); /* a crash may cut the last short */
        if (count == 0) {
            is_usable = read_head(file, line, keeps_key);
        } else {
            merge_line(admission_lock(file->admission), line);
            admission_unlock(file->admission);
        }
        json_decref(line);
    }
    if (damaged)
        log_line(LOG_WARNING, "%s: %u damaged lines are left out", file->path, damaged);
    free(text);
    if (input)
        fclose(input);
    return is_usable;
}

/* Writing. */

static int append_text(const char *data, size_t size, void *buffer)
{
    return buffer_append(buffer, data, size) ? 0 : -1;
}

/* Takes over the line. */
static bool print_line(json_t *line, struct buffer *text)
{
    bool is_printed = line && json_dump_callback(line, append_text, text, JSON_COMPACT) == 0 &&
                      buffer_append_text(text, "\n");
    json_decref(line);
    return is_printed;
}

static void take_line(struct gate *gate, bool all, nanos now, json_t *lines)
{
    const struct provenance from = {.now = now, .shift = calendar_shift()};
    json_t *records = json_array();
    records_take(gate, NEWS_FOR_FILE, all, &from, records);
    for (size_t i = 0; i < json_array_size(records); i++)
        json_array_append_new(lines,
                              json_pack("{ss sI s[O]}", gate->is_group ? "group" : "host",
                                        gate->name, "written_at", time_to_save(now, from.shift),
                                        "records", json_array_get(records, i)));
    json_decref(records);
}

static bool take_lines(struct state_file *file, bool all, struct buffer *text)
{
    json_t *lines = json_array();
    struct dispatcher *dispatcher = admission_lock(file->admission);
    for (struct gate *gate; (gate = hosts_take_unsaved(&dispatcher->hosts));)
        if (!all)
            take_line(gate, false, dispatcher->now, lines);
    for (size_t kind = 0; all && kind < COUNT_OF(dispatcher->hosts.gates); kind++)
        for (struct gate *gate = dispatcher->hosts.gates[kind]; gate; gate = gate->hh.next)
            take_line(gate, true, dispatcher->now, lines);
    admission_unlock(file->admission);

    bool is_printed = lines;
    for (size_t i = 0; is_printed && i < json_array_size(lines); i++)
        is_printed = print_line(json_incref(json_array_get(lines, i)), text);
    json_decref(lines);
    errno = ENOMEM;
    return is_printed;
}

static bool write_text(int fd, const struct buffer *text)
{
    errno = ENOSPC; /* which is what a short write means */
    return !buffer_size(text) ||
           write(fd, buffer_data(text), buffer_size(text)) == (ssize_t)buffer_size(text);
}

/* Another daemon may have made the file since this one looked. */
static bool put_in_place(struct state_file *file, const char *draft)
{
    if (file->fd >= 0)
        return rename(draft, file->path) == 0;
    while (link(draft, file->path) != 0)
        if (errno != EEXIST || !choose_next_path(file))
            return false;
    unlink(draft);
    return true;
}

static bool write_anew(struct state_file *file, struct buffer *text)
{
    char key[2 * sizeof identity_key + 1];
    OPENSSL_buf2hexstr_ex(key, sizeof key, NULL, identity_key, sizeof identity_key, 0);
    if (!print_line(json_pack("{si ss}", "version", VERSION_OF_FILE, "key", key), text))
        return false;
    size_t head_size = buffer_size(text);
    if (!take_lines(file, true, text))
        return false;
    if (file->fd < 0 && buffer_size(text) == head_size)
        return true;

    char draft[sizeof file->directory + sizeof "/.quotas.XXXXXX"];
    snprintf(draft, sizeof draft, "%s/.quotas.XXXXXX", file->directory);
    make_directories(file->directory);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return false;
    /* A small file is not worth the wait, during which a crash would lose the latest changes. */
    if (flock(fd, LOCK_EX) != 0 || !write_text(fd, text) ||
        (file->size > LEAST_GROWTH && fdatasync(fd) != 0) || !put_in_place(file, draft)) {
        int error = errno;
        unlink(draft);
        close(fd);
        errno = error;
        return false;
    }
    if (file->fd >= 0)
        close(file->fd);
    file->fd = fd;
    file->size = file->fresh_size = buffer_size(text);
    return true;
}

static bool save(struct state_file *file)
{
    struct buffer text = {0};
    bool is_saved;
    if (!file->fresh_size || file->size > 2 * file->fresh_size + LEAST_GROWTH) {
        is_saved = write_anew(file, &text);
    } else {
        is_saved = take_lines(file, false, &text) && write_text(file->fd, &text);
        file->size += buffer_size(&text);
    }
    if (!is_saved && !file->has_warned)
        log_line(LOG_WARNING, "cannot write %s: %s; quotas will be forgotten at a restart",
                 file->path, strerror(errno));
    file->has_warned = !is_saved;
    file->fresh_size = is_saved ? file->fresh_size : 0;
    buffer_free(&text);
    return is_saved;
}

/* With the lock held. Waits for at most this long, and only while the writer's state is at most
 * that. */
static void rest_for(struct state_file *file, nanos time, unsigned state)
{
    nanos until = clock_now() + time;
    struct timespec deadline = {until / SECOND, until % SECOND};
    while (file->writer_state <= state &&
           pthread_cond_clockwait(&file->bell, &file->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
}

static void *keep_writing(void *argument)
{
    struct state_file *file = argument;
    pthread_mutex_lock(&file->lock);
    while (file->writer_state == WANTED) {
        file->writer_state = RESTING;
        pthread_mutex_unlock(&file->lock);
        bool is_saved = save(file);
        pthread_mutex_lock(&file->lock);
        rest_for(file, is_saved ? REST : REST_AFTER_FAILURE, WANTED);
        rest_for(file, LINGER, RESTING);
    }
    file->writer_state = ABSENT;
    pthread_mutex_unlock(&file->lock);
    return NULL;
}

static void on_change(struct task *task)
{
    struct state_file *file = CONTAINER_OF(task, struct state_file, on_change);
    pthread_mutex_lock(&file->lock);
    if (file->writer_state == ABSENT) {
        if (file->has_writer)
            pthread_join(file->writer, NULL);
        file->has_writer = thread_start(&file->writer, keep_writing, file);
    }
    file->writer_state = file->has_writer ? WANTED : ABSENT;
    pthread_cond_signal(&file->bell);
    pthread_mutex_unlock(&file->lock);
    if (!file->has_writer)
        save(file);
}

/* Takes the first file that is free or missing. */
static bool claim(struct state_file *file)
{
    while (choose_next_path(file)) {
        file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (file->fd < 0 ? errno == ENOENT || errno == ENOTDIR
                         : flock(file->fd, LOCK_EX | LOCK_NB) == 0)
            return true;
        if (file->fd >= 0)
            close(file->fd);
    }
    file->fd = -1;
    return false;
}

struct state_file *state_file_open(struct admission *admission, bool keeps_key)
{
    struct state_file *file = malloc(sizeof *file);
    if (!file)
        return NULL;
    *file =
        (struct state_file){admission, .on_change.run = on_change, .fd = -1,
                            .lock = PTHREAD_MUTEX_INITIALIZER, .bell = PTHREAD_COND_INITIALIZER};
    if (!state_directory(file->directory) || !claim(file)) {
        log_line(LOG_NOTICE,
                 "there is no place for a state file; quotas will be forgotten at a restart");
    } else if (file->fd < 0 || load(file, keeps_key)) {
        admission_watch_records(admission, &file->on_change);
        return file;
    }
    if (file->fd >= 0)
        close(file->fd);
    free(file);
    return NULL;
}

void state_file_close(struct state_file *file)
{
    admission_watch_records(file->admission, NULL);
    pthread_mutex_lock(&file->lock);
    file->writer_state = DISMISSED;
    pthread_cond_signal(&file->bell);
    pthread_mutex_unlock(&file->lock);
    if (file->has_writer)
        pthread_join(file->writer, NULL);
    file->fresh_size = 0;
    save(file);
    if (file->fd >= 0)
        close(file->fd);
    free(file);
}

#include "service/state_file.h"

#include "base/file.h"
#include "base/log.h"
#include "base/thread.h"
#include "dispatch/records.h"
#include "proxy/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Between two writes; so much can be lost in a crash. */
#define REST (5 * MILLISECOND)
#define REST_AFTER_FAILURE (10 * SECOND)
#define LINGER SECOND

enum {
    VERSION_OF_FILE = 1,
    MOST_DAEMONS = 16, /* with one state directory; each has the first file that no other has */
    BATCH = 64,        /* records that are copied while the dispatcher is locked */
    LARGEST_FRESH = 128 * 1024 * 1024, /* more than all that the dispatcher can hold */
    LEAST_GROWTH = 1024 * 1024,
};

struct state_file {
    struct admission *admission;
    struct task on_change;
    char directory[PATH_MAX], path[PATH_MAX + sizeof "/quotas.99"];
    unsigned number;
    int fd; /* holds the lock; -1 until there is a file */
    size_t size;
    size_t renew_at; /* the size at which it is written anew; 0 at first and after a failure */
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
    FILE *input = fdopen(fcntl(file->fd, F_DUPFD_CLOEXEC, 0), "r");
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

static void repeat_all(struct state_file *file)
{
    struct dispatcher *dispatcher = admission_lock(file->admission);
    for (size_t kind = 0; kind < COUNT_OF(dispatcher->hosts.gates); kind++) {
        for (struct gate *gate = dispatcher->hosts.gates[kind]; gate; gate = gate->hh.next) {
            records_repeat(gate, NEWS_FOR_FILE, dispatcher->now);
            gate_mark(&dispatcher->hosts.unsaved, &gate->unsaved,
                      records_have_news(gate, NEWS_FOR_FILE));
        }
    }
    admission_unlock(file->admission);
}

/* False if nothing is unsaved. The line is NULL for lack of memory. */
static bool take_line(struct state_file *file, json_t **line)
{
    struct dispatcher *dispatcher = admission_lock(file->admission);
    struct hosts *hosts = &dispatcher->hosts;
    bool has_one = hosts->unsaved;
    if (has_one) {
        struct gate *gate = CONTAINER_OF(hosts->unsaved, struct gate, unsaved);
        nanos shift = calendar_shift();
        *line = json_pack("{ss sI so}", gate->is_group ? "group" : "host", gate->name, "written_at",
                          time_to_save(dispatcher->now, shift), "records",
                          records_take(gate, NEWS_FOR_FILE, BATCH, shift));
        gate_mark(&hosts->unsaved, &gate->unsaved, false);
        gate_mark(&hosts->unsaved, &gate->unsaved, records_have_news(gate, NEWS_FOR_FILE));
    }
    admission_unlock(file->admission);
    return has_one;
}

/* Takes over the line. */
static bool write_line(int fd, json_t *line, size_t *size)
{
    char *text = json_dumps(line, JSON_COMPACT);
    json_decref(line);
    errno = text ? ENOSPC : ENOMEM; /* the first is what a short write means */
    if (!text)
        return false;
    size_t length = strlen(text);
    text[length++] = '\n';
    bool is_written = write(fd, text, length) == (ssize_t)length;
    *size += length;
    free(text);
    return is_written;
}

/* Changes may come as fast as they are taken, so it stops once the size is above `most`. */
static bool write_lines(struct state_file *file, int fd, size_t *size, size_t most)
{
    for (json_t *line; *size <= most && take_line(file, &line);)
        if (!write_line(fd, line, size))
            return false;
    return true;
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

static bool write_head(int fd, size_t *size)
{
    char key[2 * sizeof identity_key + 1];
    OPENSSL_buf2hexstr_ex(key, sizeof key, NULL, identity_key, sizeof identity_key, 0);
    return write_line(fd, json_pack("{si ss}", "version", VERSION_OF_FILE, "key", key), size);
}

static bool write_anew(struct state_file *file)
{
    char draft[sizeof file->directory + sizeof "/.quotas.XXXXXX"];
    snprintf(draft, sizeof draft, "%s/.quotas.XXXXXX", file->directory);
    make_directories(file->directory);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return false;
    repeat_all(file);
    size_t size = 0;
    /* A small file is not worth a sync, during which a crash would lose the latest changes. */
    if (flock(fd, LOCK_EX) != 0 || !write_head(fd, &size) ||
        !write_lines(file, fd, &size, LARGEST_FRESH) ||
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
    file->size = size;
    file->renew_at = 2 * size + LEAST_GROWTH;
    return true;
}

static bool save(struct state_file *file)
{
    bool is_saved = !file->renew_at || write_lines(file, file->fd, &file->size, file->renew_at);
    if (is_saved && file->size >= file->renew_at)
        is_saved = write_anew(file);
    if (!is_saved && !file->has_warned)
        log_line(LOG_WARNING, "cannot write %s: %s; quotas will be forgotten at a restart",
                 file->path, strerror(errno));
    file->has_warned = !is_saved;
    file->renew_at = is_saved ? file->renew_at : 0;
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
        /* After a failure what is unsaved stays so, and nobody would ring. */
        if (!is_saved && file->writer_state == RESTING)
            file->writer_state = WANTED;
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

/* A daemon that writes its file anew lets go of the former, which then has no name. */
static bool take_lock(int fd)
{
    struct stat status;
    return flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &status) == 0 && status.st_nlink > 0;
}

/* Takes the first file that is free or missing. */
static bool claim(struct state_file *file)
{
    while (choose_next_path(file)) {
        file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (file->fd < 0 ? errno == ENOENT || errno == ENOTDIR : take_lock(file->fd))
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
        admission_watch(admission, WATCH_RECORDS, &file->on_change);
        return file;
    }
    if (file->fd >= 0)
        close(file->fd);
    free(file);
    return NULL;
}

void state_file_close(struct state_file *file)
{
    admission_watch(file->admission, WATCH_RECORDS, NULL);
    pthread_mutex_lock(&file->lock);
    file->writer_state = DISMISSED;
    pthread_cond_signal(&file->bell);
    pthread_mutex_unlock(&file->lock);
    if (file->has_writer)
        pthread_join(file->writer, NULL);
    repeat_all(file);
    file->renew_at = 0;
    bool has_news = admission_lock(file->admission)->hosts.unsaved;
    admission_unlock(file->admission);
    if (has_news || file->fd >= 0)
        save(file);
    if (file->fd >= 0)
        close(file->fd);
    free(file);
}

#include "inspect/ca_store.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const char secret_file[] = "ca.key";
static const char public_file[] = "ca.crt";
static const char draft_file[] = ".ca.new";

#define START_AFRESH "remove ca.key and ca.crt to have a new CA made, which clients must then trust"

struct store {
    const char *path;
    int fd;
    struct config_error *error;
};

static PRINTF_LIKE(2) bool fail(const struct store *store, const char *format, ...)
{
    char *text = store->error->text;
    int used =
        snprintf(text, sizeof store->error->text, "the inspection CA in %.600s ", store->path);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, sizeof store->error->text - (size_t)used, format, arguments);
    va_end(arguments);
    return false;
}

bool ca_store_directory(const struct config *config, char directory[PATH_MAX],
                        struct config_error *error)
{
    const char *chosen = config->inspect.ca_dir;
    if (chosen ? snprintf(directory, PATH_MAX, "%s", chosen) < PATH_MAX
               : state_directory(directory))
        return true;
    return config_fail(error,
                       "there is no home directory for the inspection CA; set inspect.ca_dir");
}

static bool has(const struct store *store, const char *name)
{
    struct stat status;
    return fstatat(store->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

bool ca_store_exists(const char *directory)
{
    const struct store store = {.fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (store.fd < 0)
        return false;
    bool exists = has(&store, secret_file) || has(&store, public_file);
    close(store.fd);
    return exists;
}

/* Root may be making it for a service that runs as the directory's owner. */
static bool give_to_owner(const struct store *store, int fd)
{
    struct stat directory;
    return geteuid() != 0 || (fstat(store->fd, &directory) == 0 &&
                              fchown(fd, directory.st_uid, directory.st_gid) == 0);
}

static bool save(const struct store *store, const struct ca *ca, bool with_key)
{
    const char *name = with_key ? secret_file : public_file;
    SCOPED(buffer_free) struct buffer pem = {0};
    unlinkat(store->fd, draft_file, 0);
    int fd = openat(store->fd, draft_file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        errno = ENOSPC; /* which is what a short write means */
    bool is_saved = fd >= 0 && ca_export(ca, with_key, &pem) &&
                    write(fd, buffer_data(&pem), buffer_size(&pem)) == (ssize_t)buffer_size(&pem) &&
                    fchmod(fd, with_key ? 0600 : 0644) == 0 && give_to_owner(store, fd) &&
                    fsync(fd) == 0 && renameat(store->fd, draft_file, store->fd, name) == 0 &&
                    fsync(store->fd) == 0;
    if (!is_saved) {
        fail(store, "cannot be written: %s", strerror(errno));
        unlinkat(store->fd, draft_file, 0);
    }
    if (fd >= 0)
        close(fd);
    return is_saved;
}

static bool load(const struct store *store, struct ca *ca, bool with_key)
{
    const char *name = with_key ? secret_file : public_file;
    char path[PATH_MAX + sizeof secret_file];
    snprintf(path, sizeof path, "%s/%s", store->path, name);
    SCOPED(buffer_free) struct buffer pem = {0};
    const char *problem = text_file_read(path, &pem);
    if (problem)
        return fail(store, "cannot be read: %s: %s", name, problem);
    const char *damage = ca_import(ca, buffer_data(&pem), with_key);
    if (damage)
        return fail(store, "is damaged: %s: %s. Restore it, or " START_AFRESH, name, damage);
    return ca_expiry(ca) > time(NULL) || fail(store, "has expired; " START_AFRESH);
}

static bool is_kept_secret(const struct store *store)
{
    struct stat status;
    return fstatat(store->fd, secret_file, &status, 0) != 0 ||
           !(status.st_mode & (S_IRWXG | S_IRWXO)) ||
           fail(store, "has a key that is open to others; run chmod 600 on %s", secret_file);
}

static bool public_copy_matches(const struct store *store, const struct ca *ca)
{
    SCOPED(ca_free) struct ca copy = {0};
    return load(store, &copy, false) &&
           (X509_cmp(copy.certificate, ca->certificate) == 0 ||
            fail(store, "is damaged: %s is not the certificate in %s; remove the former",
                 public_file, secret_file));
}

static bool load_or_make(const struct store *store, struct ca *ca)
{
    if (has(store, secret_file))
        return load(store, ca, true) && is_kept_secret(store) &&
               (has(store, public_file) ? public_copy_matches(store, ca) : save(store, ca, false));
    if (has(store, public_file))
        return fail(store, "has lost its %s. Restore it, or " START_AFRESH, secret_file);

    if (!ca_generate(ca, time(NULL)))
        return fail(store, "cannot be made: out of memory");
    return save(store, ca, true) && save(store, ca, false);
}

bool ca_store_open(const char *directory, bool needs_key, struct ca *ca, struct config_error *error)
{
    *ca = (struct ca){0};
    int fd = make_directories(directory) ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    const struct store store = {directory, fd, error};
    if (store.fd < 0)
        return fail(&store, "cannot be opened: %s", strerror(errno));

    /* Two programs that start together must not each make one. Any user can take this lock, so
     * it is not asked for once both files are there. */
    if (!has(&store, secret_file) || !has(&store, public_file))
        flock(store.fd, LOCK_EX);
    bool is_outsider =
        !needs_key && faccessat(store.fd, secret_file, R_OK, 0) != 0 && errno == EACCES;
    bool is_open = is_outsider ? load(&store, ca, false) : load_or_make(&store, ca);
    close(store.fd);
    if (!is_open)
        ca_free(ca);
    return is_open;
}

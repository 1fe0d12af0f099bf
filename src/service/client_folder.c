#include "service/client_folder.h"

#include "config/state_directory.h"
#include "config/text_file.h"
#include "inspect/bundle.h"

#include <argz.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <uthash.h>

#define SOURCES_ENDING ".sources"

enum {
    FOLDER_MODE = 0755,
    ROOM_NEEDED = 4 * KIB * KIB, /* a dozen bundles of a usual system's roots */
};

bool is_open_to_all(const char *path)
{
    char real[PATH_MAX];
    struct stat status;
    if (!realpath(path, real) || stat(real, &status) != 0 || !(status.st_mode & S_IROTH))
        return false;
    for (char *slash; (slash = strrchr(real, '/')) > real;) {
        *slash = '\0';
        if (stat(real, &status) != 0 || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

/* Whoever can write there decides what the clients trust. */
static bool is_kept_by(const char *path, uid_t user)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return false;
    errno = EPERM;
    return S_ISDIR(status.st_mode) && status.st_uid == user &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool is_own(const char *path)
{
    return is_kept_by(path, geteuid());
}

/* Whether its files can be named in every client's options, settings and lists of paths. */
static bool is_plain(const char *path)
{
    return *path == '/' && !strpbrk(path, "\"'\\:*?[\t\n");
}

static bool has_room(const char *path)
{
    struct statvfs disk;
    if (statvfs(path, &disk) != 0)
        return false;
    errno = ENOSPC;
    return disk.f_blocks == 0 || disk.f_bavail >= ROOM_NEEDED / disk.f_frsize; /* 0: no limit */
}

/* TMPDIR comes last, since it is often private. */
bool client_folder_make_temporary(struct client_folder *folder)
{
    const char *places[] = {"/tmp", "/dev/shm", "/var/tmp", getenv("TMPDIR") ?: ""};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        *folder = (struct client_folder){0};
        snprintf(folder->path, sizeof folder->path, "%s/headgate-run-XXXXXX", places[i]);
        if (!is_plain(places[i]) || !has_room(places[i]) || !mkdtemp(folder->path))
            continue;
        /* Other runs spare a folder that is locked, and so does systemd-tmpfiles. */
        folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        flock(folder->lock, LOCK_SH);
        chmod(folder->path, FOLDER_MODE);
        return true;
    }
    return false;
}

/* Closes `fd`, and returns whether there were any. */
static bool remove_files(int fd)
{
    bool had_files = false;
    DIR *files = fdopendir(fd);
    if (!files) {
        close(fd);
        return false;
    }
    for (const struct dirent *entry = NULL; (entry = readdir(files));)
        had_files |= entry->d_type != DT_DIR && unlinkat(fd, entry->d_name, 0) == 0;
    closedir(files);
    return had_files;
}

void client_folder_remove(struct client_folder *folder)
{
    remove_files(folder->lock);
    rmdir(folder->path);
}

/* Empties each of the paths that a process has in its environment. */
static void strike_out_named(const glob_t *paths)
{
    glob_t processes = {0};
    char *variable = NULL;
    size_t room = 0;
    glob("/proc/[0-9]*/environ", GLOB_NOSORT, NULL, &processes);
    for (size_t process = 0; process < processes.gl_pathc; process++) {
        FILE *variables = fopen(processes.gl_pathv[process], "re");
        if (!variables)
            continue;
        while (getdelim(&variable, &room, '\0', variables) > 0)
            for (size_t i = 0; i < paths->gl_pathc; i++)
                if (strstr(variable, paths->gl_pathv[i]))
                    *paths->gl_pathv[i] = '\0';
        fclose(variables);
    }
    free(variable);
    globfree(&processes);
}

/* A descriptor that locks it, if it is this user's and its run has ended; else -1. */
static int open_if_left(const char *path)
{
    int fd = is_own(path) ? open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    close(fd);
    return -1;
}

/* An empty one may be so new that it is not locked yet. */
void client_folder_sweep(const struct client_folder *folder)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    bool has_looked = false;
    snprintf(pattern, sizeof pattern, "%.*s??????", (int)(strlen(folder->path) - strlen("XXXXXX")),
             folder->path);
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        int fd = open_if_left(path);
        if (fd < 0)
            continue;
        if (!has_looked)
            strike_out_named(&found);
        has_looked = true;
        if (!*path)
            close(fd);
        else if (remove_files(fd))
            rmdir(path);
    }
    globfree(&found);
}

static bool can_have(struct client_folder *folder, const char *parent, const char *name)
{
    return snprintf(folder->path, sizeof folder->path, "%s/%s", parent, name) <
               (int)sizeof folder->path &&
           (is_own(folder->path) || (errno == ENOENT && access(parent, W_OK) == 0));
}

bool client_folder_find_lasting(struct client_folder *folder, bool *is_in_state_directory)
{
    char written[PATH_MAX];
    char state[PATH_MAX];
    char name[32];
    *folder = (struct client_folder){.is_lasting = true};
    bool has_state = state_directory(written);
    if (has_state)
        make_directories(written);
    /* After sudo, HOME may still be that of another user. */
    has_state = has_state && realpath(written, state) && is_own(state);
    snprintf(name, sizeof name, "headgate-%u", geteuid());

    *is_in_state_directory =
        has_state && is_plain(state) && is_open_to_all(state) && can_have(folder, state, "clients");
    return *is_in_state_directory || can_have(folder, "/var/tmp", name) ||
           (has_state && can_have(folder, state, "clients"));
}

static void name_in(const char *folder, const struct client_file *file, char path[PATH_MAX])
{
    unsigned hash = 0;
    HASH_VALUE(file->recipe, file->recipe_size, hash);
    if (file->kind)
        snprintf(path, PATH_MAX, "%s/%s-%08x%s", folder, file->kind, hash, file->ending);
    else
        snprintf(path, PATH_MAX, "%s/%s", folder, file->ending);
}

void client_folder_name(const struct client_folder *folder, const struct client_file *file,
                        char path[PATH_MAX])
{
    name_in(folder->path, file, path);
}

static bool holds(const char *path, const void *content, size_t size)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    void *old = fstat(fd, &status) == 0 && (size_t)status.st_size == size
                    ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0)
                    : MAP_FAILED;
    close(fd);
    if (old == MAP_FAILED)
        return false;
    bool is_same = memcmp(old, content, size) == 0;
    munmap(old, size);
    return is_same;
}

const char *client_folder_put(const struct client_folder *folder, const struct client_file *file,
                              const void *content, size_t size, char path[PATH_MAX])
{
    if (folder->shared && is_kept_by(folder->shared, folder->shared_by)) {
        name_in(folder->shared, file, path);
        if (holds(path, content, size))
            return NULL;
    }
    name_in(folder->path, file, path);
    if (mkdir(folder->path, FOLDER_MODE) == 0)
        chmod(folder->path, FOLDER_MODE);
    if (!is_own(folder->path))
        return strerror(errno);
    /* Files in /var/tmp and /tmp are removed once they look unused, and anyone could then put
     * others in their place. systemd-tmpfiles spares those with the sticky bit. */
    if (holds(path, content, size) && utimensat(AT_FDCWD, path, NULL, 0) == 0)
        return NULL;
    mode_t mode = S_ISVTX | (file->is_private ? 0600 : 0644);
    return file_replace(path, content, size, mode) ? NULL : strerror(errno);
}

struct client_file client_bundle(const char *recipe, size_t size)
{
    return (struct client_file){"roots", ".pem", recipe, .recipe_size = size};
}

/* Beside a lasting bundle, a file lists the paths of its roots, between line breaks. */
static const char *put_sources(const struct client_folder *folder, const struct client_file *bundle)
{
    struct client_file file = *bundle;
    file.ending = SOURCES_ENDING;
    size_t ca_size = strlen(bundle->recipe);
    size_t size = bundle->recipe_size - ca_size;
    char *list = malloc(size);
    if (!list)
        return strerror(ENOMEM);
    memcpy(list, (const char *)bundle->recipe + ca_size, size);
    argz_stringify(list, size, '\n');
    list[size - 1] = '\n';
    const char *problem = client_folder_put(folder, &file, list, size, (char[PATH_MAX]){0});
    free(list);
    return problem;
}

const char *client_folder_put_bundle(const struct client_folder *folder,
                                     const struct client_file *file, char path[PATH_MAX])
{
    const char *ca = file->recipe;
    struct bundle bundle = {0};
    struct buffer pem = {0};
    const char *problem = NULL;
    for (const char *roots = ca; !problem && (roots = argz_next(ca, file->recipe_size, roots));)
        if ((problem = bundle_add_path(&bundle, roots)))
            snprintf(path, PATH_MAX, "%s", roots);
    if (!problem && !(bundle_add_pem(&bundle, ca) && bundle_export(&bundle, &pem)))
        problem = strerror(ENOMEM);
    problem =
        problem ?: client_folder_put(folder, file, buffer_data(&pem), buffer_size(&pem), path);
    buffer_free(&pem);
    bundle_free(&bundle);
    return problem || !folder->is_lasting ? problem : put_sources(folder, file);
}

static void renew(const struct client_folder *folder, const char *ca, const char *name)
{
    char path[PATH_MAX];
    struct buffer list = {0};
    char *recipe = NULL;
    size_t size = 0;
    name_in(folder->path, &(struct client_file){.ending = name}, path);
    if (!text_file_read(path, &list) && argz_add(&recipe, &size, ca) == 0) {
        char *rest = buffer_data(&list);
        for (const char *roots = NULL; (roots = strsep(&rest, "\n"));)
            if (*roots)
                argz_add(&recipe, &size, roots);
        /* With another CA, the recipe has another name. */
        const struct client_file file = client_bundle(recipe, size);
        name_in(folder->path, &file, path);
        if (strncmp(basename(path), name, strlen(name) - strlen(SOURCES_ENDING)) == 0)
            client_folder_put_bundle(folder, &file, path);
    }
    free(recipe);
    buffer_free(&list);
}

void client_folder_renew(const struct client_folder *folder, const char *ca)
{
    DIR *files = is_own(folder->path) ? opendir(folder->path) : NULL;
    if (!files)
        return;
    for (const struct dirent *entry = NULL; (entry = readdir(files));)
        if (fnmatch("*" SOURCES_ENDING, entry->d_name, 0) == 0)
            renew(folder, ca, entry->d_name);
    closedir(files);
}

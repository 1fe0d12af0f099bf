#include "service/client_folder.h"

#include "base/file.h"
#include "inspect/bundle.h"

#include <argz.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <uthash.h>

/* Beside a lasting bundle lies its recipe, from which it is renewed. */
#define RECIPE_ENDING ".recipe"

enum {
    FOLDER_MODE = 0755,
    OTHERS_WRITE = S_IWGRP | S_IWOTH, /* whoever can write there decides what the clients trust */
    ROOM_NEEDED = 4 * KIB * KIB,      /* a dozen bundles of a usual system's roots */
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

static bool is_own(const char *path)
{
    return directory_is_kept_by(path, geteuid(), OTHERS_WRITE);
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
    SCOPED(globfree) glob_t processes = {0};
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
    SCOPED(globfree) glob_t found = {0};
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
    /* After sudo, HOME may still be that of another user. */
    bool has_state = state_directory(written) && make_directories(written) &&
                     realpath(written, state) && is_own(state);
    snprintf(name, sizeof name, "headgate-%u", geteuid());

    *is_in_state_directory =
        has_state && is_plain(state) && is_open_to_all(state) && can_have(folder, state, "clients");
    return *is_in_state_directory || can_have(folder, "/var/tmp", name) ||
           (has_state && can_have(folder, state, "clients"));
}

struct client_file client_file(const char *kind, const void *recipe, size_t size,
                               const char *ending)
{
    struct client_file file = {0};
    unsigned hash = 0;
    HASH_VALUE(recipe, size, hash);
    snprintf(file.name, sizeof file.name, "%s-%08x%s", kind, hash, ending);
    return file;
}

static bool holds(const char *path, const void *content, size_t size)
{
    SCOPED(buffer_free) struct buffer old = {0};
    return !file_read(path, &old) && buffer_size(&old) == size + 1 &&
           memcmp(buffer_data(&old), content, size) == 0;
}

const char *client_folder_put(const struct client_folder *folder, struct client_file file,
                              const void *content, size_t size, char path[PATH_MAX])
{
    if (folder->shared && directory_is_kept_by(folder->shared, folder->shared_by, OTHERS_WRITE)) {
        snprintf(path, PATH_MAX, "%s/%s", folder->shared, file.name);
        if (holds(path, content, size))
            return NULL;
    }
    snprintf(path, PATH_MAX, "%s/%s", folder->path, file.name);
    if (mkdir(folder->path, FOLDER_MODE) == 0)
        chmod(folder->path, FOLDER_MODE);
    if (!is_own(folder->path))
        return strerror(errno);
    /* Files in /var/tmp and /tmp are removed once they look unused, and anyone could then put
     * others in their place. systemd-tmpfiles spares those with the sticky bit. */
    if (holds(path, content, size) && utimensat(AT_FDCWD, path, NULL, 0) == 0)
        return NULL;
    mode_t mode = S_ISVTX | (file.is_private ? 0600 : 0644);
    return file_replace(path, content, size, mode) ? NULL : strerror(errno);
}

const char *client_folder_put_bundle(const struct client_folder *folder, const char *recipe,
                                     size_t size, char path[PATH_MAX])
{
    SCOPED(bundle_free) struct bundle bundle = {0};
    SCOPED(buffer_free) struct buffer pem = {0};
    for (const char *roots = recipe; (roots = argz_next(recipe, size, roots));) {
        const char *problem = bundle_add_path(&bundle, roots);
        if (problem) {
            snprintf(path, PATH_MAX, "%s", roots);
            return problem;
        }
    }
    if (!bundle_add_pem(&bundle, recipe) || !bundle_export(&bundle, NULL, &pem))
        return strerror(ENOMEM);
    const char *problem = client_folder_put(folder, client_file("roots", recipe, size, ".pem"),
                                            buffer_data(&pem), buffer_size(&pem), path);
    if (problem || !folder->is_lasting)
        return problem;
    return client_folder_put(folder, client_file("roots", recipe, size, RECIPE_ENDING), recipe,
                             size, (char[PATH_MAX]){0});
}

void client_folder_renew(const struct client_folder *folder, const char *ca)
{
    DIR *files = is_own(folder->path) ? opendir(folder->path) : NULL;
    if (!files)
        return;
    for (const struct dirent *entry = NULL; (entry = readdir(files));) {
        char path[PATH_MAX + 1];
        SCOPED(buffer_free) struct buffer recipe = {0};
        snprintf(path, sizeof path, "%s/%s", folder->path, entry->d_name);
        if (fnmatch("*" RECIPE_ENDING, entry->d_name, 0) == 0 && !file_read(path, &recipe) &&
            strcmp(buffer_data(&recipe), ca) == 0)
            client_folder_put_bundle(folder, buffer_data(&recipe), buffer_size(&recipe) - 1, path);
    }
    closedir(files);
}

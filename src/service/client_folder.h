/*
 * The folder of the files that clients' variables name, such as bundles of roots. A command may
 * change its user, so the folder is where everyone can read it; it holds no key.
 */
#pragma once

#include "base/buffer.h"

#include <limits.h>
#include <sys/types.h>

struct client_folder {
    char path[PATH_MAX - NAME_MAX];
    const char *shared; /* another user's, whose copy of a file is preferred; or NULL */
    uid_t shared_by;
    bool is_lasting;
    int lock; /* of a temporary one */
};

/* A file's name is its kind, the hash of its recipe and its ending. So it stays the same when what
 * the file is made from changes, and shells that know the name see the change. */
struct client_file {
    const char *kind, *ending; /* with no kind, the ending is the whole name */
    const void *recipe;
    size_t recipe_size;
    bool is_private;
};

/* A new one, for one command; or false and errno. */
bool client_folder_make_temporary(struct client_folder *folder);
void client_folder_remove(struct client_folder *folder);
/* Removes those beside it that this user's runs have left, once no process names them. */
void client_folder_sweep(const struct client_folder *folder);

/* This user's lasting one, which is made with its first file. False if there is no place for it. */
bool client_folder_find_lasting(struct client_folder *folder, bool *is_in_state_directory);

void client_folder_name(const struct client_folder *folder, const struct client_file *file,
                        char path[PATH_MAX]);

/* Gives the file this content, in one step. Returns NULL, or what is wrong with `path`. */
const char *client_folder_put(const struct client_folder *folder, const struct client_file *file,
                              const void *content, size_t size, char path[PATH_MAX]);

/* The same for a bundle. Its recipe is an argz vector: the CA as PEM, then the paths of roots. */
struct client_file client_bundle(const char *recipe, size_t size);
const char *client_folder_put_bundle(const struct client_folder *folder,
                                     const struct client_file *file, char path[PATH_MAX]);

/* Makes those bundles anew that hold this CA and whose roots can still be read. */
void client_folder_renew(const struct client_folder *folder, const char *ca);

/* Whether every user can reach and read it. */
bool is_open_to_all(const char *path);

/*
 * The folder of the files that clients' variables name, such as bundles of roots. A command may
 * change its user, so the folder is where everyone can read it; it holds no key.
 */
#pragma once

#include "base/file.h"

struct client_folder {
    char path[PATH_MAX - NAME_MAX];
    const char *shared; /* another user's, whose copy of a file is preferred; or NULL */
    uid_t shared_by;
    bool is_lasting;
    int lock; /* of a temporary one */
};

struct client_file {
    char name[32];
    bool is_private;
};

/* Its name has the hash of its recipe. So it stays the same when what the file is made from
 * changes, and shells that know the name see the change. */
struct client_file client_file(const char *kind, const void *recipe, size_t size,
                               const char *ending);

/* A new one, for one command; or false and errno. */
bool client_folder_make_temporary(struct client_folder *folder);
void client_folder_remove(struct client_folder *folder);
/* Removes those beside it that this user's runs have left, once no process names them. */
void client_folder_sweep(const struct client_folder *folder);

/* This user's lasting one, which is made with its first file. False if there is no place for it. */
bool client_folder_find_lasting(struct client_folder *folder, bool *is_in_state_directory);

/* Gives the file this content, in one step. Returns NULL, or what is wrong with `path`. */
const char *client_folder_put(const struct client_folder *folder, struct client_file file,
                              const void *content, size_t size, char path[PATH_MAX]);

/* The same for a bundle. Its recipe is an argz vector: the CA as PEM, then the paths of roots. */
const char *client_folder_put_bundle(const struct client_folder *folder, const char *recipe,
                                     size_t size, char path[PATH_MAX]);

/* Makes those bundles anew that hold this CA and whose roots can still be read. */
void client_folder_renew(const struct client_folder *folder, const char *ca);

/* Whether every user can reach and read it. */
bool is_open_to_all(const char *path);

/* The `access.password_file` setting: users and their hashes, as htpasswd writes them. */
#include "config/values.h"

#include "base/file.h"
#include "config/access.h"
#include "config/arena_hash.h"

#include <crypt.h>
#include <openssl/crypto.h>

enum {
    DES_HASH_LENGTH = 13
};

struct user {
    UT_hash_handle hh;
    const char *hash;
};

struct passwords {
    struct user *by_name;
    unsigned count;
    struct user users[];
};

static struct user *find_user(const struct passwords *passwords, const char *name)
{
    struct user *user = NULL;
    unsigned length = (unsigned)strlen(name);
    HASH_FIND(hh, passwords->by_name, name, length, user);
    return user;
}

static const char *hash_problem(const char *hash)
{
    if (strncmp(hash, "$apr1$", strlen("$apr1$")) == 0)
        return "htpasswd's default MD5 ($apr1$) cannot be checked; use htpasswd -B";
    if (hash[0] == '{')
        return "{SHA} and its kin cannot be checked; use htpasswd -B";
    int verdict = crypt_checksalt(hash);
    if (verdict == CRYPT_SALT_INVALID || verdict == CRYPT_SALT_METHOD_DISABLED ||
        (hash[0] != '$' && strlen(hash) != DES_HASH_LENGTH))
        return "this is not a password hash that libxcrypt knows; use htpasswd -B";
    return NULL;
}

static const char *add_user(struct passwords *passwords, char *line, struct arena **arena)
{
    const char *name = strsep(&line, ":");
    const char *hash = strsep(&line, ": \t"); /* a third field is a comment */
    if (!*name || !hash)
        return "a line must be like user:hash";
    const char *problem = hash_problem(hash);
    if (problem)
        return problem;
    if (find_user(passwords, name))
        return "this user is listed twice";
    struct user *user = &passwords->users[passwords->count++];
    user->hash = hash;
    unsigned length = (unsigned)strlen(name);
    HASH_ADD_KEYPTR(hh, passwords->by_name, name, length, user);
    return user->hh.tbl ? NULL : "out of memory";
}

static bool parse_users(const struct reading *reading, const char *path, const char *text)
{
    struct arena **arena = &reading->config->arena;
    size_t most_users = 0;
    for (const char *c = text; *c; c++)
        most_users += *c == ':';
    struct passwords *passwords =
        arena_alloc(arena, sizeof *passwords + most_users * sizeof(struct user));
    char *rest = arena_printf(arena, "%s", text);
    if (!passwords || !rest)
        return false;

    for (unsigned number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        line += strspn(line, " \t");
        const char *problem = *line && *line != '#' ? add_user(passwords, line, arena) : NULL;
        if (problem)
            return reading_fail(reading, "%s:%u: %s", path, number, problem);
    }
    reading->config->access.passwords = passwords;
    return true;
}

static bool read_password_file(const struct reading *reading)
{
    if (!path_type.read(reading))
        return false;
    const char *path = *(char **)reading->field;
    SCOPED(buffer_free) struct buffer text = {0};
    const char *problem = text_file_read(path, &text);
    return problem ? reading_fail(reading, "cannot read %s: %s", path, problem)
                   : parse_users(reading, path, buffer_data(&text));
}

const struct setting_type password_file_type = TEXT_TYPE(read_password_file, print_string);

/*
 * An unknown user's password is hashed like that of a known one, so that it takes as long. Hashes
 * may differ in cost, so each name keeps to one stand-in, chosen in a way that only a reader of the
 * file could predict.
 */
static const struct user *stand_in(const struct passwords *passwords, const char *name)
{
    char seed[CRYPT_OUTPUT_SIZE + NAME_SIZE];
    snprintf(seed, sizeof seed, "%s%s", passwords->users[0].hash, name);
    unsigned length = (unsigned)strlen(seed);
    unsigned number = 0;
    HASH_VALUE(seed, length, number);
    return &passwords->users[number % passwords->count];
}

bool access_password_matches(const struct config *config, const char *user, const char *password)
{
    const struct passwords *passwords = config->access.passwords;
    if (!passwords || passwords->count == 0)
        return false;
    const struct user *other = stand_in(passwords, user);
    const struct user *known = find_user(passwords, user);
    const char *expected = (known ? known : other)->hash;

    struct crypt_data scratch = {0};
    const char *hash = crypt_rn(password, expected, &scratch, sizeof scratch);
    size_t length = strlen(expected);
    bool same = hash && strlen(hash) == length && CRYPTO_memcmp(hash, expected, length) == 0;
    explicit_bzero(&scratch, sizeof scratch);
    return same && known;
}

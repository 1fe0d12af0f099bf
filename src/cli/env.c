/*
 * headgate env: the variables that send a shell's programs through the daemon.
 *
 * It always begins by undoing what it did before, which makes it repeatable and is all that --unset
 * needs. For that, HEADGATE_ENV lists each variable that it set with a hash of the value, and
 * HEADGATE_WAS_name keeps a former value. One that the user has changed since is the user's.
 */
#include "base/log.h"
#include "cli/description.h"
#include "cli/trust.h"
#include "config/proxy_variable.h"
#include "inspect/ca.h"

#include <envz.h>
#include <stdio.h>
#include <unistd.h>
#include <uthash.h>

#define RECORD "HEADGATE_ENV"
#define FORMER "HEADGATE_WAS_"

enum {
    VARIABLE_NAME_SIZE = 64,
    URL_SIZE = 4 * PROXY_VARIABLE_SIZE,
};

static const struct shell {
    const char *name;
    const char *set, *between, *unset, *after_unset;
    const char *quote, *backslash; /* within single quotes */
} shells[] = {
    {"sh", "export ", "=", "unset ", "", "'\\''", "\\"},
    {"fish", "set -gx ", " ", "set -eg ", "; or true", "\\'", "\\\\"},
};

static unsigned hash_of(const char *value)
{
    unsigned hash = 0;
    HASH_VALUE(value, strlen(value), hash);
    return hash;
}

/* In this process too, since all that follows starts from the environment as it was. */
static void restore(struct changes *changes, const char *name, const char *value)
{
    changes_set(changes, name, value);
    changes->lacked_memory |= (value ? setenv(name, value, true) : unsetenv(name)) != 0;
}

static void undo(struct changes *changes)
{
    char name[VARIABLE_NAME_SIZE];
    char hash[sizeof "01234567"];
    int used = 0;
    for (const char *rest = getenv(RECORD) ?: "";
         sscanf(rest, " %63[A-Za-z_0-9]:%8[0-9a-f]%n", name, hash, &used) == 2; rest += used) {
        char former[sizeof FORMER + VARIABLE_NAME_SIZE];
        stpcpy(stpcpy(former, FORMER), name);
        const char *value = getenv(name);
        if (value && hash_of(value) == strtoul(hash, NULL, 16))
            restore(changes, name, getenv(former));
        if (getenv(former))
            restore(changes, former, NULL);
    }
}

/* Adds the `fresh` changes to `all`, with the means of undoing them. */
static void record(const struct changes *fresh, struct changes *all)
{
    SCOPED(buffer_free) struct buffer list = {0};
    for (const char *entry = NULL; (entry = argz_next(fresh->entries, fresh->size, entry));) {
        char former[sizeof FORMER + VARIABLE_NAME_SIZE];
        const char *name = former + strlen(FORMER);
        const char *value = strchr(entry, '=') + 1;
        snprintf(former, sizeof former, FORMER "%.*s", (int)(value - 1 - entry), entry);
        changes_set(all, name, value);
        if (getenv(name))
            changes_set(all, former, getenv(name));
        all->lacked_memory |= !buffer_printf(&list, " %s:%x", name, hash_of(value));
    }
    all->lacked_memory |= fresh->lacked_memory || !buffer_append(&list, "", 1);
    if (!all->lacked_memory)
        changes_set(all, RECORD, buffer_data(&list) + 1);
}

/* A login for this daemon is taken from the variables that are there, without a former mark. */
static void find_login(const struct description *daemon, struct proxy_variable *proxy)
{
    static const char *const names[] = {"https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"};
    char port[sizeof ":65535"];
    snprintf(port, sizeof port, ":%u", daemon->endpoint.port);
    for (size_t i = 0; daemon->needs_password && i < COUNT_OF(names); i++) {
        if (!proxy_variable_parse(getenv(names[i]) ?: "", "https", proxy) ||
            strcmp(strrchr(proxy->authority, ':') ?: "", port) != 0)
            continue;
        size_t user = strcspn(proxy->login, ":");
        size_t mark = mark_find(proxy->login, user);
        if (mark == 0)
            continue;
        if (mark < user)
            memmove(proxy->login + mark - 1, proxy->login + user, strlen(proxy->login + user) + 1);
        return;
    }
    proxy->login[0] = '\0';
    if (daemon->needs_password)
        log_line(LOG_WARNING,
                 "the daemon wants a password: first set https_proxy to "
                 "http://USER:PASSWORD@localhost%s",
                 port);
}

static bool lists(const char *list, const char *host)
{
    char entry[PROXY_VARIABLE_SIZE];
    while (no_proxy_next(&list, entry))
        if (strcmp(entry, host) == 0)
            return true;
    return false;
}

/* The user's own, and this machine. */
static bool find_exceptions(struct buffer *list)
{
    static const char *const local[] = {"localhost", "127.0.0.1", "::1", ".localhost", ".local"};
    const char *own = variable_in_either_case("no_proxy", "NO_PROXY") ?: "";
    bool is_listed = buffer_append_text(list, own);
    for (size_t i = 0; i < COUNT_OF(local); i++)
        if (!lists(own, local[i]) && !lists(own, "*"))
            is_listed &= buffer_printf(list, "%s%s", buffer_size(list) ? "," : "", local[i]);
    return is_listed && buffer_append(list, "", 1);
}

static void set_proxy(const struct description *daemon, const char *mark, const char *exceptions,
                      struct changes *changes)
{
    struct proxy_variable proxy;
    find_login(daemon, &proxy);
    const char *login = proxy.login;
    int user = (int)strcspn(login, ":");

    char endpoint[ENDPOINT_TEXT_SIZE];
    char plain[URL_SIZE];
    char marked[URL_SIZE];
    endpoint_format(&daemon->endpoint, endpoint);
    snprintf(plain, sizeof plain, "http://%s%s%s", login, *login ? "@" : "", endpoint);
    /* Some clients send no login that lacks a password. */
    snprintf(marked, sizeof marked, "http://%.*s%s%s%s@%s", user, login, *login ? "+" : "",
             mark ?: "", *login ? login + user : ":x", endpoint);
    changes_set_proxy(changes, plain, mark ? marked : plain, exceptions);
}

/* The daemon renews the bundles in its own folder. */
static bool find_folder(const struct description *daemon, struct client_folder *folder)
{
    if (daemon->folder && daemon->user == geteuid()) {
        *folder = (struct client_folder){.is_lasting = true};
        snprintf(folder->path, sizeof folder->path, "%s", daemon->folder);
        return true;
    }
    bool is_found = client_folder_find_lasting(folder, &(bool){false});
    folder->shared = daemon->folder;
    folder->shared_by = (uid_t)daemon->user;
    return is_found || daemon->folder;
}

static int point_at(const struct description *daemon, struct changes *all)
{
    struct client_folder folder;
    SCOPED(buffer_free) struct buffer exceptions = {0};
    if (daemon->ca && !find_folder(daemon, &folder))
        return cli_failure("neither the home directory nor /var/tmp has room for the CA");
    if (!find_exceptions(&exceptions))
        return cli_failure("out of memory");

    SCOPED(changes_free) struct changes fresh = {0};
    const struct trust trust = {daemon->ca, daemon->inspects_by_rule, &folder, .changes = &fresh};
    bool has_ca = daemon->ca && trust_give(&trust, &daemon->endpoint, buffer_data(&exceptions));
    set_proxy(daemon, has_ca ? daemon->mark : NULL, buffer_data(&exceptions), &fresh);
    record(&fresh, all);
    return EXIT_SUCCESS;
}

static void print(const struct shell *shell, const char *entry)
{
    int length = (int)strcspn(entry, "=");
    if (!entry[length]) {
        printf("%s%s%s;\n", shell->unset, entry, shell->after_unset);
        return;
    }
    printf("%s%.*s%s'", shell->set, length, entry, shell->between);
    for (const char *value = entry + length + 1; *value; value++) {
        if (*value == '\'' || *value == '\\')
            fputs(*value == '\'' ? shell->quote : shell->backslash, stdout);
        else
            putchar(*value);
    }
    puts("';");
}

static int work_out(const struct invocation *invocation, struct changes *changes)
{
    undo(changes);
    if (invocation->given[OPTION_UNSET]) {
        if (!getenv(RECORD)) /* they were set by hand */
            changes_set_proxy(changes, NULL, NULL, NULL);
        changes_set(changes, RECORD, NULL);
        return EXIT_SUCCESS;
    }
    SCOPED(description_free) struct description daemon = {0};
    int status = description_fetch(invocation, &daemon);
    return status == EXIT_SUCCESS ? point_at(&daemon, changes) : status;
}

int command_env(const struct invocation *invocation)
{
    const struct shell *shell = shells;
    while (invocation->shell && strcmp(shell->name, invocation->shell) != 0)
        if (++shell == shells + COUNT_OF(shells))
            return cli_usage_error(invocation->command,
                                   "--shell must be sh, which suits bash and zsh too, or fish");

    SCOPED(changes_free) struct changes changes = {0};
    int status = work_out(invocation, &changes);
    if (status == EXIT_SUCCESS && changes.lacked_memory)
        status = cli_failure("out of memory");
    for (const char *entry = NULL;
         status == EXIT_SUCCESS && (entry = argz_next(changes.entries, changes.size, entry));)
        print(shell, entry);
    return status;
}

#include "cli/java.h"

#include "cli/keystore.h"
#include "config/proxy_variable.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char options_variable[] = "JAVA_TOOL_OPTIONS";

/* The last value that the user's options give a property, or an empty one. */
static const char *property(const char *name, char value[PATH_MAX])
{
    char start[64];
    int start_length = snprintf(start, sizeof start, "-Djavax.net.ssl.%s=", name);
    const char *options = getenv(options_variable) ?: "";
    *value = '\0';
    for (const char *at = options; (at = strstr(at, start));) {
        bool is_quoted = at > options && strchr("\"'", at[-1]);
        at += start_length;
        is_quoted |= *at && strchr("\"'", *at) && at++;
        snprintf(value, PATH_MAX, "%.*s", (int)strcspn(at, is_quoted ? "\"'" : " \t\n"), at);
    }
    return value;
}

bool java_add_chosen_roots(struct bundle *bundle)
{
    char store[PATH_MAX];
    char password[PATH_MAX];
    return *property("trustStore", store) &&
           keystore_read(store, property("trustStorePassword", password), bundle);
}

/* Where JAVA_HOME leads, else the `java` in PATH. */
static bool find_home(char home[PATH_MAX])
{
    if (variable_value("JAVA_HOME"))
        return realpath(variable_value("JAVA_HOME"), home) != NULL;
    for (const char *rest = getenv("PATH") ?: ""; *rest; rest += *rest == ':') {
        char program[PATH_MAX];
        size_t length = strcspn(rest, ":");
        snprintf(program, sizeof program, "%.*s/java", (int)length, rest);
        rest += length;
        if (access(program, X_OK) != 0 || !realpath(program, home))
            continue;
        for (int level = 0; level < 2 && strrchr(home, '/'); level++)
            *strrchr(home, '/') = '\0';
        return true;
    }
    return false;
}

/* The command may bring another Java, so the system's roots join those of the one in sight. */
static void add_usual_roots(struct bundle *bundle, const char *home)
{
    static const char *const stores[] = {"lib/security/jssecacerts", "lib/security/cacerts",
                                         "jre/lib/security/cacerts"};
    for (size_t i = 0; *home && i < COUNT_OF(stores); i++) {
        char store[2 * PATH_MAX];
        snprintf(store, sizeof store, "%s/%s", home, stores[i]);
        if (keystore_read(store, "changeit", bundle))
            break;
    }
    if (system_roots())
        bundle_add_path(bundle, system_roots());
}

const char *java_write_store(const struct client_folder *folder, const char *ca,
                             char path[PATH_MAX])
{
    char home[PATH_MAX];
    char chosen[PATH_MAX];
    char password[PATH_MAX];
    SCOPED(bundle_free) struct bundle bundle = {0};
    if (!find_home(home))
        *home = '\0';
    if (!java_add_chosen_roots(&bundle))
        add_usual_roots(&bundle, home);

    /* The store has the password that the user's options give. If they give none it needs none, and
     * then no option of ours can lock a program out of a store that its command line names. */
    SCOPED(buffer_free) struct buffer recipe = {0};
    SCOPED(buffer_free) struct buffer store = {0};
    if (!buffer_printf(&recipe, "%s %s %s", ca, home, property("trustStore", chosen)) ||
        !bundle_add_pem(&bundle, ca) ||
        !keystore_write(&bundle, property("trustStorePassword", password), &store))
        return strerror(ENOMEM);
    struct client_file file =
        client_file("roots", buffer_data(&recipe), buffer_size(&recipe), ".jks");
    /* The store's digest would let anyone guess at a password that was out of their reach. */
    file.is_private = *password && *chosen && !is_open_to_all(chosen);
    return client_folder_put(folder, file, buffer_data(&store), buffer_size(&store), path);
}

/* Java wants each name both alone and as a suffix, and knows no ranges. */
static void respell_exceptions(const char *exceptions, struct buffer *hosts)
{
    char entry[PROXY_VARIABLE_SIZE];
    while (no_proxy_next(&exceptions, entry)) {
        const char *name = entry + strspn(entry, "*.");
        const char *bar = buffer_size(hosts) ? "|" : "";
        if (strpbrk(name, "/\"'")) /* an odd quote would keep Java from starting */
            continue;
        if (strchr(name, ':') != strrchr(name, ':') && *name != '[')
            buffer_printf(hosts, "%s[%s]", bar, name);
        else if (*name)
            buffer_printf(hosts, "%s%s|*.%s", bar, name, name);
        else if (*entry == '*')
            buffer_printf(hosts, "%s*", bar);
    }
}

void java_set_options(struct changes *changes, const char *store, const struct endpoint *proxy,
                      const char *exceptions)
{
    char host[ADDRESS_TEXT_SIZE];
    SCOPED(buffer_free) struct buffer hosts = {0};
    const char *quote = strpbrk(store, " '") ? "\"" : "";
    address_format(&proxy->address, host);
    respell_exceptions(exceptions ?: "", &hosts);
    changes_append(changes, options_variable, ' ',
                   "-Djavax.net.ssl.trustStore=%s%s%s -Dhttp.proxyHost=%s -Dhttp.proxyPort=%u "
                   "-Dhttps.proxyHost=%s -Dhttps.proxyPort=%u -Dhttp.nonProxyHosts=%.*s",
                   quote, store, quote, host, proxy->port, host, proxy->port,
                   (int)buffer_size(&hosts), buffer_data(&hosts) ?: "");
}

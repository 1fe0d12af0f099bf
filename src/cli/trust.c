#include "cli/trust.h"

#include "base/file.h"
#include "base/log.h"
#include "cli/java.h"
#include "cli/tool_settings.h"
#include "inspect/bundle.h"
#include "inspect/ca.h"

#include <envz.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define WGET_KEY "ca_certificate"
#define PIP_SETTING                                                                                \
    {                                                                                              \
        "cert", .files = "$PIP_CONFIG_FILE $VIRTUAL_ENV/pip.conf $HOME/.pip/pip.conf "             \
                         "$XDG_CONFIG_HOME/pip/pip.conf $HOME/.config/pip/pip.conf "               \
                         "/etc/xdg/pip/pip.conf /etc/pip.conf"                                     \
    }

/* A way in which programs learn of roots. */
struct reader {
    const char *name;
    enum {
        IF_ASKED_FOR,
        ALWAYS,
        IF_CHOSEN, /* it would hide roots that cannot be copied, so it only extends a choice */
    } given;
    enum {
        REPLACES_SYSTEMS,
        REPLACES_OPENSSLS, /* those of SSL_CERT_FILE or the system, and of SSL_CERT_DIR */
        ADDS,
    } effect;
    const char *unless_set[2];   /* what the program reads instead, in order */
    const char *also;            /* a variable whose roots some of the programs use */
    struct tool_setting setting; /* which the variable overrides */
    bool multiplexes;            /* so it matters to automatic inspection too */
    /* For a variable that names a settings file instead of the roots. */
    const char *(*write_settings)(const struct trust *trust, const char *roots, bool was_chosen,
                                  char path[PATH_MAX]);
};

static const char *put_settings(const struct trust *trust, const char *name, const char *based_on,
                                const char *roots, const struct buffer *text, char path[PATH_MAX])
{
    char recipe[2 * PATH_MAX];
    snprintf(recipe, sizeof recipe, "%s %s", based_on, roots);
    struct client_file file = client_file(name, recipe, strlen(recipe), "");
    file.is_private = access(based_on, F_OK) == 0 && !is_open_to_all(based_on);
    const char *problem =
        client_folder_put(trust->folder, file, buffer_data(text), buffer_size(text), path);
    if (!problem)
        changes_set(trust->changes, name, path);
    return problem;
}

/* wget cannot include a file, so one is copied. The user's own, which comes last and may hold
 * passwords, is left alone unless it names a certificate itself. */
static const char *write_wgetrc(const struct trust *trust, const char *roots, bool was_chosen,
                                char path[PATH_MAX])
{
    char own[PATH_MAX];
    snprintf(own, sizeof own, "%s/.wgetrc", getenv("HOME") ?: "");
    const char *users = variable_value("WGETRC") ?: own;
    bool copies_users = was_chosen && access(users, R_OK) == 0;
    const char *original = copies_users ? users : variable_value("SYSTEM_WGETRC") ?: "/etc/wgetrc";

    SCOPED(buffer_free) struct buffer old = {0};
    SCOPED(buffer_free) struct buffer text = {0};
    const char *kept = text_file_read(original, &old) ? "" : buffer_data(&old);
    trust->changes->lacked_memory |= !buffer_printf(&text, "%s\n" WGET_KEY " = %s\n", kept, roots);
    return put_settings(trust, copies_users ? "WGETRC" : "SYSTEM_WGETRC", original, roots, &text,
                        path);
}

/* apt reads this file before the system's, but a setting for one of its programs beats those. */
static const char *write_apt_conf(const struct trust *trust, const char *roots, bool was_chosen,
                                  char path[PATH_MAX])
{
    const char *former = variable_value("APT_CONFIG");
    char included[PATH_MAX + sizeof "#include \"\";\n"] = "";
    if (former && access(former, R_OK) == 0)
        snprintf(included, sizeof included, "#include \"%s\";\n", former);
    SCOPED(buffer_free) struct buffer text = {0};
    trust->changes->lacked_memory |=
        !buffer_printf(&text, "%s%sAcquire::https::CAInfo \"%s\";\n", included,
                       was_chosen ? "Binary::https::" : "", roots);
    return put_settings(trust, "APT_CONFIG", included, roots, &text, path);
}

static const struct reader readers[] = {
    /* OpenSSL, curl, Python, Go, cargo, uv, Ruby */
    {.name = "SSL_CERT_FILE", ALWAYS, REPLACES_OPENSSLS, .multiplexes = true},
    {.name = "NODE_EXTRA_CA_CERTS", ALWAYS, ADDS},
    {.name = "DENO_CERT", ALWAYS, ADDS, .multiplexes = true},
    {.name = "HEADGATE_CA", ALWAYS, ADDS}, /* for programs that read none of these */
    {.name = "CURL_CA_BUNDLE", .effect = REPLACES_OPENSSLS, .multiplexes = true},
    /* pip obeys this one before its own. */
    {.name = "REQUESTS_CA_BUNDLE",
     .unless_set = {"CURL_CA_BUNDLE"},
     .also = "PIP_CERT",
     .setting = PIP_SETTING},
    {.name = "PIP_CERT",
     .unless_set = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"},
     .setting = PIP_SETTING},
    {.name = "AWS_CA_BUNDLE",
     .also = "REQUESTS_CA_BUNDLE",
     .setting = {"ca_bundle", .files = "$AWS_CONFIG_FILE $HOME/.aws/config"}},
    {.name = "MAMBA_SSL_VERIFY",
     .also = "REQUESTS_CA_BUNDLE",
     .setting = {"ssl_verify", .files = "$MAMBARC $CONDARC $HOME/.mambarc $HOME/.condarc "
                                        "$MAMBA_ROOT_PREFIX/.mambarc $MAMBA_ROOT_PREFIX/.condarc "
                                        "/etc/conda/.condarc"}},
    {.name = "GIT_SSL_CAINFO",
     .setting = {"sslCAInfo", "path",
                 "./.git/config $GIT_CONFIG_GLOBAL $HOME/.gitconfig $XDG_CONFIG_HOME/git/config "
                 "$HOME/.config/git/config $GIT_CONFIG_SYSTEM /etc/gitconfig"}},
    {.name = "CARGO_HTTP_CAINFO",
     .effect = REPLACES_OPENSSLS,
     .setting = {"cainfo", .files = "./.cargo/config.toml $CARGO_HOME/config.toml "
                                    "$HOME/.cargo/config.toml"},
     .multiplexes = true},
    {.name = "npm_config_cafile",
     IF_CHOSEN,
     ADDS,
     .unless_set = {"NPM_CONFIG_CAFILE"},
     .setting = {"cafile", .files =
                               "./.npmrc $npm_config_userconfig $NPM_CONFIG_USERCONFIG "
                               "$HOME/.npmrc $npm_config_globalconfig $NPM_CONFIG_GLOBALCONFIG "
                               "/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc"}},
    {.name = "NPM_CONFIG_CAFILE", IF_CHOSEN},
    {.name = "NIX_SSL_CERT_FILE", IF_CHOSEN},
    {.name = "HTTPLIB2_CA_CERTS"},
    {.name = "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"},
    {.name = "wget",
     .effect = ADDS,
     .setting = {WGET_KEY, .files = "$WGETRC $HOME/.wgetrc $SYSTEM_WGETRC /etc/wgetrc"},
     .write_settings = write_wgetrc},
    {.name = "apt",
     .setting = {"CAInfo", .files = "$APT_CONFIG /etc/apt/apt.conf /etc/apt/apt.conf.d/*"},
     .write_settings = write_apt_conf},
};

/* Only if it can be read, and only once. */
static void add_path(struct paths *paths, const char *path)
{
    char absolute[PATH_MAX];
    if (!path || access(path, R_OK) != 0 || (*path != '/' && !(path = realpath(path, absolute))))
        return;
    for (const char *known = NULL; (known = next_path(paths, known));)
        if (strcmp(known, path) == 0)
            return;
    argz_add(&paths->all, &paths->size, path);
}

static void add_folders(struct paths *paths)
{
    SCOPED(paths_free) struct paths folders = {0};
    argz_create_sep(variable_value("SSL_CERT_DIR") ?: "", ':', &folders.all, &folders.size);
    for (const char *folder = NULL; (folder = next_path(&folders, folder));)
        add_path(paths, folder);
}

/* Adds the roots that the variable names, and returns whether there are any. */
static bool add_variable(struct paths *paths, const char *name)
{
    size_t before = paths->size;
    add_path(paths, name ? variable_value(name) : NULL);
    return paths->size > before;
}

static bool turns_checks_off(const char *value)
{
    return value && (strcasecmp(value, "false") == 0 || strcmp(value, "<false>") == 0);
}

/* Adds the roots that the setting names. False if it says that none are wanted. */
static bool add_setting(struct paths *paths, const struct tool_setting *setting, bool with_project)
{
    SCOPED(paths_free) struct paths values = tool_setting_find(setting, with_project);
    bool are_wanted = true;
    for (const char *value = NULL; (value = next_path(&values, value));) {
        are_wanted &= !turns_checks_off(value);
        add_path(paths, value);
    }
    return are_wanted;
}

/* A setting may be for one host or profile only, so its roots join the usual ones. */
static void add_usual_roots(struct paths *paths, const struct reader *reader)
{
    add_variable(paths, reader->also);
    if (reader->effect == ADDS)
        return;
    if (!add_variable(paths, "SSL_CERT_FILE") || reader->effect == REPLACES_SYSTEMS)
        add_path(paths, system_roots());
    if (reader->effect == REPLACES_OPENSSLS)
        add_folders(paths);
}

/* Adds the roots that the reader's programs use now. False if they are to be left as they are. */
static bool find_roots(const struct trust *trust, const struct reader *reader, struct paths *paths,
                       bool *was_chosen)
{
    size_t none = paths->size;
    /* Some programs cannot read the list that SSL_CERT_DIR becomes, so this file has its roots. */
    bool is_openssls = strcmp(reader->name, "SSL_CERT_FILE") == 0;
    if (!is_openssls && !reader->write_settings && add_variable(paths, reader->name))
        return true;
    for (size_t i = 0; i < COUNT_OF(reader->unless_set); i++)
        if (add_variable(paths, reader->unless_set[i]))
            return trust->is_asked_for;
    if (turns_checks_off(variable_value(reader->name)) ||
        ((trust->is_asked_for || reader->multiplexes) &&
         !add_setting(paths, &reader->setting, trust->is_for_one_command)))
        return false;
    *was_chosen = paths->size > none;
    if (!*was_chosen && reader->given != ALWAYS &&
        !(reader->given == IF_ASKED_FOR && trust->is_asked_for))
        return false;
    add_usual_roots(paths, reader);
    /* With the CA alone, the variable would hide the roots that some programs bring along. */
    return paths->size > none || reader->effect == ADDS || trust->is_asked_for;
}

/* Most readers share a bundle. `written` is an envz vector, from a recipe's hash to its path. */
static const char *put_bundle_once(const struct trust *trust, const struct paths *recipe,
                                   struct paths *written, char path[PATH_MAX])
{
    const struct client_file key = client_file("", recipe->all, recipe->size, "");
    const char *known = envz_get(written->all, written->size, key.name);
    if (known) {
        stpcpy(path, known);
        return NULL;
    }
    const char *problem = client_folder_put_bundle(trust->folder, recipe->all, recipe->size, path);
    if (!problem)
        envz_add(&written->all, &written->size, key.name, path);
    return problem;
}

static const char *give(const struct trust *trust, const struct reader *reader,
                        struct paths *written, char path[PATH_MAX])
{
    SCOPED(paths_free) struct paths recipe = {0};
    bool was_chosen = false;
    if (argz_add(&recipe.all, &recipe.size, trust->ca) != 0)
        return strerror(ENOMEM);
    if (!find_roots(trust, reader, &recipe, &was_chosen))
        return NULL;
    const char *problem = put_bundle_once(trust, &recipe, written, path);
    if (problem)
        return problem;

    if (!reader->write_settings) {
        changes_set(trust->changes, reader->name, path);
        return NULL;
    }
    char roots[PATH_MAX];
    stpcpy(roots, path);
    return reader->write_settings(trust, roots, was_chosen, path);
}

/* While SSL_CERT_DIR is set, curl 7 ignores SSL_CERT_FILE. So the folder joins that list, with the
 * CA under the name by which OpenSSL looks for it. */
static const char *extend_folders(const struct trust *trust, char path[PATH_MAX])
{
    SCOPED(ca_free) struct ca ca = {0};
    struct client_file file = {0};
    const char *problem = ca_import(&ca, trust->ca, false);
    if (!problem) {
        snprintf(file.name, sizeof file.name, "%08lx.0", X509_subject_name_hash(ca.certificate));
        problem = client_folder_put(trust->folder, file, trust->ca, strlen(trust->ca), path);
    }
    if (!problem)
        changes_append(trust->changes, "SSL_CERT_DIR", ':', "%.*s",
                       (int)(strrchr(path, '/') - path), path);
    return problem;
}

static bool is_given(const char *reader, const char *path, const char *problem)
{
    if (problem)
        log_line(LOG_WARNING, "%s goes without the inspection CA: %s: %s", reader, path, problem);
    return !problem;
}

bool trust_give(const struct trust *trust, const struct endpoint *proxy, const char *exceptions)
{
    SCOPED(paths_free) struct paths written = {0};
    char path[PATH_MAX] = "";
    bool may_inspect = true;
    for (const struct reader *reader = readers; reader < readers + COUNT_OF(readers); reader++)
        if (!is_given(reader->name, path, give(trust, reader, &written, path)))
            may_inspect &= !reader->multiplexes;
    if (variable_value("SSL_CERT_DIR"))
        may_inspect &= is_given("SSL_CERT_DIR", path, extend_folders(trust, path));
    if (trust->is_asked_for &&
        is_given("Java", path, java_write_store(trust->folder, trust->ca, path)))
        java_set_options(trust->changes, path, proxy, exceptions);
    if (may_inspect || trust->is_asked_for)
        return true;
    log_line(LOG_WARNING, "so every tunnel stays opaque");
    return false;
}

bool trust_gather_roots(const struct client_folder *folder, const char *ca_file,
                        char path[PATH_MAX])
{
    /* A project's settings come with its code, and have no say over other programs' calls. */
    SCOPED(paths_free) struct paths paths = {0};
    add_path(&paths, ca_file);
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        if (!readers[i].write_settings)
            add_variable(&paths, readers[i].name);
        add_setting(&paths, &readers[i].setting, false);
    }

    SCOPED(bundle_free) struct bundle chosen = {0};
    SCOPED(bundle_free) struct bundle known = {0};
    SCOPED(buffer_free) struct buffer pem = {0};
    for (const char *roots = NULL; (roots = next_path(&paths, roots));)
        bundle_add_path(&chosen, roots);
    java_add_chosen_roots(&chosen);
    if (chosen.roots && default_roots())
        bundle_add_path(&known, default_roots());
    return bundle_export(&chosen, &known, &pem) && buffer_size(&pem) > 0 &&
           !client_folder_put(folder, (struct client_file){.name = "origins.pem"},
                              buffer_data(&pem), buffer_size(&pem), path);
}

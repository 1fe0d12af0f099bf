/* headgate ca: the certificate that clients of an inspecting daemon must trust. */
#include "base/file.h"
#include "base/log.h"
#include "cli/ask.h"
#include "inspect/bundle.h"
#include "inspect/ca_store.h"
#include "service/control_socket.h"

#include <stdio.h>
#include <unistd.h>

static int print(const struct ca *ca, bool with_roots)
{
    const char *roots = with_roots ? default_roots() : NULL;
    if (with_roots && !roots)
        return cli_failure("this system has no root certificates; name some in SSL_CERT_FILE");
    SCOPED(bundle_free) struct bundle bundle = {0};
    SCOPED(buffer_free) struct buffer pem = {0};
    const char *problem = roots ? bundle_add_path(&bundle, roots) : NULL;
    if (!problem && !(bundle_export(&bundle, NULL, &pem) && ca_export(ca, false, &pem)))
        problem = "out of memory";
    if (!problem)
        fwrite(buffer_data(&pem), 1, buffer_size(&pem), stdout);
    return problem ? cli_failure("cannot read %s: %s", roots ?: "the CA", problem) : EXIT_SUCCESS;
}

/* A daemon may have been started with a file that names another directory. */
static int ask_running_daemon(const struct invocation *invocation, struct ca *ca)
{
    const struct question question = {json_pack("{ss}", "order", "ca"), .is_optional = true};
    SCOPED(buffer_free) struct buffer pem = {0};
    int status = ask_daemon(invocation, question, &pem);
    if (status == EXIT_SUCCESS && buffer_size(&pem) > 0 &&
        (!buffer_append(&pem, "", 1) || ca_import(ca, buffer_data(&pem), false) != NULL))
        status = cli_failure("cannot read the certificate that the daemon sent");
    return status;
}

/* No daemon has answered: none runs, or the system's does not let this user ask. */
static bool means_the_service(const char *own)
{
    if (access(SYSTEM_CONTROL_SOCKET, F_OK) == 0)
        return true;
    bool service_has_one = ca_store_exists(SYSTEM_STATE_DIRECTORY);
    if (!service_has_one || !own || !ca_store_exists(own))
        return service_has_one;
    log_line(LOG_WARNING, "this is the CA in %s; the system service has another in %s", own,
             SYSTEM_STATE_DIRECTORY);
    return false;
}

static int find(const struct invocation *invocation, const struct config *config, struct ca *ca)
{
    bool is_open_question = !invocation->config_path && !config->inspect.ca_dir;
    int status = is_open_question ? ask_running_daemon(invocation, ca) : EXIT_SUCCESS;
    if (status != EXIT_SUCCESS || ca->certificate)
        return status;

    char own[PATH_MAX];
    struct config_error error;
    const char *directory = ca_store_directory(config, own, &error) ? own : NULL;
    if (is_open_question && means_the_service(directory))
        directory = SYSTEM_STATE_DIRECTORY;
    if (!directory || !ca_store_open(directory, false, ca, &error))
        return cli_failure("%s", error.text);
    return EXIT_SUCCESS;
}

int command_ca(const struct invocation *invocation)
{
    struct invocation client = *invocation;
    client.overrides.only_for_clients = true;
    SCOPED(config_drop) struct config *config = NULL;
    SCOPED(ca_free) struct ca ca = {0};
    int status = cli_load_config(&client, &config);
    if (status == EXIT_SUCCESS)
        status = find(invocation, config, &ca);
    return status == EXIT_SUCCESS ? print(&ca, invocation->given[OPTION_BUNDLE]) : status;
}

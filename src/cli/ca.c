/* headgate ca: the certificate that clients of an inspecting daemon must trust. */
#include "cli/command.h"
#include "inspect/bundle.h"
#include "inspect/ca_store.h"

#include <stdio.h>

/* Where the system unit's StateDirectory leads. */
static const char service_directory[] = "/var/lib/headgate";

static int print(const struct ca *ca, const char *roots)
{
    struct buffer pem = {0};
    const char *problem = bundle_write(roots, ca, &pem);
    if (!problem)
        fwrite(buffer_data(&pem), 1, buffer_size(&pem), stdout);
    buffer_free(&pem);
    return problem ? cli_failure("cannot read %s: %s", roots ?: "the CA", problem) : EXIT_SUCCESS;
}

static int run(const struct invocation *invocation)
{
    struct invocation client = *invocation;
    client.overrides.only_for_clients = true;
    struct config *config = NULL;
    int status = cli_load_config(&client, &config);
    if (status != EXIT_SUCCESS)
        return status;

    char own[PATH_MAX];
    struct config_error error;
    const char *directory = ca_store_directory(config, own, &error) ? own : NULL;
    bool is_open_question = !invocation->config_path && !config->inspect.ca_dir;
    if (is_open_question && !(directory && ca_store_exists(directory)) &&
        ca_store_exists(service_directory))
        directory = service_directory;
    config_release(config);

    struct ca ca;
    if (!directory || !ca_store_open_public(directory, &ca, &error))
        return cli_failure("%s", error.text);
    status = print(&ca, invocation->given[OPTION_BUNDLE] ? bundle_system_roots() : NULL);
    ca_free(&ca);
    return status;
}

const struct command command_ca = {
    .name = "ca",
    .summary = "Print the certificate that clients must trust for inspection",
    .options = TAKES(CONFIG) | TAKES(BUNDLE),
    .run = run,
};

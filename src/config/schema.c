#include "config/schema.h"

#include "config/listeners.h"
#include "config/rules.h"
#include "config/urls.h"
#include "config/values.h"

#define CONFIG(member) .offset = offsetof(struct config, member)

/* Name, type, field; then least, most and default. */

static const struct setting timeout_settings[] = {
    {"connect", &seconds_type, CONFIG(timeouts.connect), INSTANT, DAY, .initial = "30"},
    {"idle", &seconds_type, CONFIG(timeouts.idle), INSTANT, YEAR, .initial = "900"},
    {"request_head", &seconds_type, CONFIG(timeouts.request_head), INSTANT, DAY, .initial = "30"},
    {"drain", &seconds_type, CONFIG(timeouts.drain), 0, DAY, .initial = "30"},
    {"turn", &seconds_type, CONFIG(timeouts.turn), INSTANT, YEAR, .initial = "180"},
    {0},
};

static const struct setting upstream_settings[] = {
    {"proxy", &parent_url_type, CONFIG(upstream.proxy), .traits = OPTIONAL},
    {"no_proxy", &hosts_type, CONFIG(upstream.no_proxy), .traits = OPTIONAL},
    {"ca_file", &ca_file_type, CONFIG(upstream.ca_file), .traits = OPTIONAL},
    {0},
};

static const struct setting access_settings[] = {
    {"clients", &clients_type, CONFIG(access.clients), .traits = OPTIONAL | DAEMON_ONLY},
    {"password_file", &password_file_type, CONFIG(access.password_file),
     .traits = OPTIONAL | DAEMON_ONLY},
    {"allow", &destinations_type, CONFIG(access.allow), .traits = OPTIONAL},
    {"deny", &destinations_type, CONFIG(access.deny), .traits = OPTIONAL},
    {0},
};

static const struct setting inspect_settings[] = {
    {"ca_dir", &path_type, CONFIG(inspect.ca_dir),
     .traits = OPTIONAL | NEEDS_RESTART | FINDS_DAEMON},
    {0},
};

static const struct setting fleet_settings[] = {
    {"url", &fleet_url_type, CONFIG(fleet.url), .traits = OPTIONAL | NEEDS_RESTART},
    {"lease", &seconds_type, CONFIG(fleet.lease), 0.1, HOUR, "10", .traits = NEEDS_RESTART},
    {0},
};

const struct setting file_settings[] = {
    {"listen", &listeners_type, .traits = DAEMON_ONLY, .items = listener_settings},
    {"max_requests", &whole_type, CONFIG(max_requests), 1, MOST_REQUESTS, .initial = "64"},
    {"max_requests_per_host", &whole_type, CONFIG(max_requests_per_host), 1, MOST_REQUESTS,
     .initial = "5"},
    {"max_queued", &whole_type, CONFIG(max_queued), 0, 10 * MILLION, .initial = "20000"},
    {"queue_timeout", &seconds_type, CONFIG(queue_timeout), 0, YEAR, .initial = "0"},
    {"max_pause", &seconds_type, CONFIG(max_pause), 0, YEAR, .initial = "60"},
    {"workers", &whole_type, CONFIG(workers), 0, 1024, "0", .traits = NEEDS_RESTART},
    {"exit_on_idle", &seconds_type, CONFIG(exit_on_idle), 0, YEAR, "0", .traits = DAEMON_ONLY},
    {"control_socket", &socket_path_type, CONFIG(control_socket),
     .traits = OPTIONAL | DAEMON_ONLY | NEEDS_RESTART | FINDS_DAEMON},
    {"access_log", &log_path_type, CONFIG(access_log), .traits = OPTIONAL | SERVICE_FILE},
    {"timeouts", &section_type, .members = timeout_settings},
    {"hosts", &rules_type, CONFIG(hosts.list), .traits = OPTIONAL, .items = rule_settings},
    {"upstream", &section_type, .members = upstream_settings},
    {"access", &section_type, .members = access_settings},
    {"inspect", &section_type, .members = inspect_settings, .traits = FINDS_DAEMON},
    {"fleet", &section_type, .members = fleet_settings},
    {0},
};

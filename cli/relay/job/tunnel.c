#include "cli/relay/job/tunnel.h"

#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "cli/relay/job/process_list.h"
#include "cli/sys/process.h"

struct search {
    char line[sizeof "\niff:\t\n" + IF_NAMESIZE];
    bool is_found;
};

static void look_at_descriptor(pid_t process, int fd, void *context)
{
    struct search *search = context;
    char name[24];
    char details[512];
    char target[64] = "";
    snprintf(name, sizeof name, "fd/%d", fd);
    process_read_link(process, name, target, sizeof target - 1);
    // A helper that has changed its root shows only the end of the path.
    if (!strstr(target, "/tun"))
        return;
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    process_read_file(process, name, details, sizeof details);
    search->is_found |= strstr(details, search->line) != NULL;
}

static bool look_at_process(pid_t process, void *search)
{
    process_each_fd(process, look_at_descriptor, search);
    return true;
}

static bool is_held_by_job(const char *device)
{
    struct search search = {.is_found = false};
    snprintf(search.line, sizeof search.line, "\niff:\t%s\n", device);
    process_list_each(look_at_process, &search);
    return search.is_found;
}

// `format` reads a route's device, and leaves the end of its line.
static enum way_out look_at_routes(pid_t thread, const char *table, const char *format)
{
    char path[PROCESS_PATH_SIZE];
    char device[IF_NAMESIZE];
    char held[IF_NAMESIZE] = "";
    enum way_out way = WAY_NONE;
    FILE *routes = fopen(process_path(path, thread, table), "re");
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    while (routes && way != WAY_OTHER && fscanf(routes, format, device) == 1) {
        if (strcmp(device, "lo") != 0 && strcmp(device, "Iface") != 0 && strcmp(device, held) != 0)
            way = is_held_by_job(memcpy(held, device, sizeof held)) ? WAY_HELPER : WAY_OTHER;
    }
    if (routes)
        fclose(routes);
    return way;
}

// Each connection of the container asks, so the last namespace with a helper is remembered.
enum way_out tunnel_way_out(pid_t thread)
{
    static char served[32] = "none";
    char namespace[sizeof served] = "";
    process_read_link(thread, "ns/net", namespace, sizeof namespace - 1);
    if (strcmp(namespace, served) == 0)
        return WAY_HELPER;
    enum way_out four = look_at_routes(thread, "net/route", "%15s%*[^\n]");
    enum way_out six = look_at_routes(thread, "net/ipv6_route", "%*s%*s%*s%*s%*s%*s%*s%*s%*s%15s");
    enum way_out way = four > six ? four : six;
    if (way == WAY_HELPER)
        memcpy(served, namespace, sizeof served);
    return way;
}

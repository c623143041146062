#include "worker/sandbox/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/sandbox/confinement.h"
#include "worker/sandbox/spawn.h"

#define AZURE_HOST_AGENT "168.63.129.16" /* It only looks public. */

static const char *const private_ranges[] = {
    "0.0.0.0/8",    "10.0.0.0/8",     "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
    "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3", AZURE_HOST_AGENT};

static bool is_number_within(const char *text, long low, long high)
{
    size_t digits = strspn(text, "0123456789");
    long value = strtol(text, NULL, 10);
    return digits > 0 && text[digits] == '\0' && value >= low && value <= high;
}

/* The PORT of "127.0.0.1:PORT", or NULL. */
static const char *loopback_port(const char *entry)
{
    static const char prefix[] = "127.0.0.1:";
    return text_starts_with(entry, prefix) && is_number_within(entry + strlen(prefix), 1, 65535)
               ? entry + strlen(prefix)
               : NULL;
}

static bool is_range(const char *entry)
{
    size_t size = strcspn(entry, "/");
    char *text = memory_copy(entry, size);
    struct in_addr address;
    bool valid = inet_pton(AF_INET, text, &address) == 1 && !text_starts_with(text, "127.");
    free(text);
    return valid && (entry[size] == '\0' || is_number_within(entry + size + 1, 0, 32));
}

static char *find_program(const char *name, const char *package, struct failure *failure)
{
    char *path = spawn_find(name);
    if (!path) {
        failure_set(failure, FAILURE_UNAVAILABLE, "sandbox.network needs the program %s", name);
        failure_hint(failure, "Install it, as with: apt install %s", package);
    }
    return path;
}

int network_check(const struct settings *settings, struct failure *failure)
{
    const json_t *allowed = settings_list(settings, "sandbox.network_allow");
    for (size_t i = 0; i < json_array_size(allowed); i++) {
        const char *entry = json_string_value(json_array_get(allowed, i));
        if (!loopback_port(entry) && !is_range(entry))
            return failure_set(
                failure, FAILURE_BAD_REQUEST,
                "sandbox.network_allow: \"%s\" is not an IPv4 address, a range such as 10.1.0.0/16, "
                "or 127.0.0.1:PORT",
                entry);
    }
    if (access("/dev/net/tun", R_OK | W_OK) != 0) {
        failure_set(failure, FAILURE_UNAVAILABLE, "sandbox.network needs /dev/net/tun: %s", strerror(errno));
        return failure_hint(
            failure,
            "Let the worker's user open it (mode 0666 is usual); in Docker, add --device /dev/net/tun.");
    }
    char *pasta = find_program("pasta", "passt", failure), *nft = find_program("nft", "nftables", failure);
    int result = pasta && nft ? 0 : FAILURE_UNAVAILABLE;
    free(pasta);
    free(nft);
    return result;
}

/* The host's own addresses may be public ones, and what listens on them may trust its own machine. */
static bool forbid_host_addresses(struct buffer *rules)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return false;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        char text[INET_ADDRSTRLEN];
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET &&
            inet_ntop(AF_INET, &((const struct sockaddr_in *)each->ifa_addr)->sin_addr, text, sizeof text))
            buffer_printf(rules, "ip daddr %s reject\n", text);
    }
    freeifaddrs(interfaces);
    return true;
}

/* A firewall and not routes, because a socket that names its interface needs no route. */
static bool write_rules(const json_t *allowed, const char *path)
{
    struct buffer rules = {0};
    buffer_append_text(&rules, "table inet fence {\nchain out {\ntype filter hook output priority 0;\n"
                               "oif lo accept\n"
                               "meta nfproto ipv6 reject\n"
                               "ip daddr " NETWORK_RESOLVER " udp dport 53 accept\n");
    for (size_t i = 0; i < json_array_size(allowed); i++) {
        const char *entry = json_string_value(json_array_get(allowed, i));
        if (is_range(entry))
            buffer_printf(&rules, "ip daddr %s accept\n", entry);
    }
    for (size_t i = 0; i < COUNT_OF(private_ranges); i++)
        buffer_printf(&rules, "ip daddr %s reject\n", private_ranges[i]);
    bool written = forbid_host_addresses(&rules) && buffer_append_text(&rules, "}\n}\n") &&
                   file_replace(path, rules.data, rules.size, 0600) == 0;
    buffer_free(&rules);
    return written;
}

json_t *network_command(const struct settings *settings, const char *keeper, pid_t holder,
                        const char *rules_path, struct failure *failure)
{
    const json_t *allowed = settings_list(settings, "sandbox.network_allow");
    if (!write_rules(allowed, rules_path)) {
        failure_set(failure, FAILURE_UNAVAILABLE, "cannot write the network's rules: %s", strerror(errno));
        return NULL;
    }
    struct buffer ports = {0};
    for (size_t i = 0; i < json_array_size(allowed); i++) {
        const char *port = loopback_port(json_string_value(json_array_get(allowed, i)));
        if (port)
            buffer_printf(&ports, "%s%s", ports.size > 0 ? "," : "", port);
    }
    char *pasta = find_program("pasta", "passt", failure), *nft = find_program("nft", "nftables", failure);
    char *pid = text_format("%d", holder);
    json_t *argv = NULL;
    if (pasta && nft) {
        argv = json_array();
        ADD_STRINGS(argv, keeper, "network", pid, rules_path, nft, pasta, "--quiet", "--config-net",
                    "--ipv4-only", "--no-netns-quit", "--address", "169.254.77.2", "--netmask", "24",
                    "--gateway", "169.254.77.1", "--no-map-gw", "--dns-forward", NETWORK_RESOLVER,
                    "--no-dhcp", "--tcp-ports", "none", "--udp-ports", "none", "--udp-ns", "none", "--tcp-ns",
                    ports.size > 0 ? ports.data : "none");
    }
    buffer_free(&ports);
    free(pasta);
    free(nft);
    free(pid);
    return argv;
}

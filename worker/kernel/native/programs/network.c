/*
 * A run has a network namespace to itself, with only loopback. Making and ending one costs a third of a small
 * program's CPU, and Linux ends them one at a time for the whole host. So the next run gets the same one, but
 * only if it is still as new: no socket is left in it, no packet has passed, and none of its counters has
 * moved.
 */
#include "programs.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    TEXT_BYTES = 16384
};

static struct record {
    const char *path;
    bool is_first_line_only; /* The others count the whole host's. */
    int fd;                  /* -1 where this Linux lacks it. */
    ssize_t size;
    char as_new[TEXT_BYTES];
} records[] = {{"/proc/self/net/sockstat", true},
               {"/proc/self/net/dev"},
               {"/proc/self/net/snmp"},
               {"/proc/self/net/snmp6"},
               {"/proc/self/net/ip6_flowlabel"}};

#define RECORDS_END (records + sizeof records / sizeof *records)

static ssize_t read_record(const struct record *record, char text[TEXT_BYTES])
{
    ssize_t size = record->fd < 0 ? 0 : pread(record->fd, text, TEXT_BYTES, 0);
    const char *end = size > 0 && record->is_first_line_only ? memchr(text, '\n', (size_t)size) : NULL;
    return end ? end - text : size;
}

void network_renew(void)
{
    must(unshare(CLONE_NEWNET), "make a network");
    int fd = must(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket");
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    must(ioctl(fd, SIOCSIFFLAGS, &loopback), "raise loopback");
    close(fd);
    for (struct record *record = records; record < RECORDS_END; record++) {
        if (record->fd > 0)
            close(record->fd);
        record->fd = open(record->path, O_RDONLY | O_CLOEXEC);
        if (!strchr(record->path, '6'))
            must(record->fd, record->path);
        record->size = must((int)read_record(record, record->as_new), record->path);
    }
}

bool network_is_as_new(void)
{
    char text[TEXT_BYTES];
    for (const struct record *record = records; record < RECORDS_END; record++)
        if (read_record(record, text) != record->size ||
            memcmp(text, record->as_new, (size_t)record->size) != 0)
            return false;
    return true;
}

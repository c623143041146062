/* IPv4 and IPv6 addresses. A host is held as IPv6, with an IPv4 one in its mapped form. */
#ifndef GATEWAY_HTTP_ADDRESS_H
#define GATEWAY_HTTP_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

/* All zeros for any other family. */
struct in6_addr address_host(const struct sockaddr_storage *address);
bool address_is_loopback(struct in6_addr host);
/* As in 127.0.0.1:8787 or [::1]:8787. */
void address_format(const struct sockaddr_storage *address, char *out, size_t size);
void address_format_host(struct in6_addr host, char out[INET6_ADDRSTRLEN]);

struct address_range {
    struct in6_addr first;
    unsigned bits;
};

/* Reads one address, or a range such as 10.1.0.0/16 or fd00::/8. The bits past the prefix must be zero. */
bool address_range_parse(const char *text, struct address_range *range);
/* A range of IPv6 addresses holds no IPv4 one. */
bool address_range_holds(const struct address_range *range, struct in6_addr host);

#endif

#include "gateway/http/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    IPV4_OFFSET = 12,
    ALL_BITS = 128
};

static struct in6_addr map_ipv4(struct in_addr ipv4)
{
    struct in6_addr host = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(host.s6_addr + IPV4_OFFSET, &ipv4, sizeof ipv4);
    return host;
}

struct in6_addr address_host(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET)
        return map_ipv4(((const struct sockaddr_in *)address)->sin_addr);
    return address->ss_family == AF_INET6 ? ((const struct sockaddr_in6 *)address)->sin6_addr : in6addr_any;
}

bool address_is_loopback(struct in6_addr host)
{
    return IN6_IS_ADDR_LOOPBACK(&host) ||
           (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[IPV4_OFFSET] == IN_LOOPBACKNET);
}

void address_format(const struct sockaddr_storage *address, char *out, size_t size)
{
    char host[64] = "";
    char port[8] = "";
    getnameinfo((const struct sockaddr *)address, sizeof *address, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(out, size, address->ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

void address_format_host(struct in6_addr host, char out[INET6_ADDRSTRLEN])
{
    if (IN6_IS_ADDR_V4MAPPED(&host))
        inet_ntop(AF_INET, host.s6_addr + IPV4_OFFSET, out, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, &host, out, INET6_ADDRSTRLEN);
}

static bool starts_range(const struct address_range *range, struct in6_addr host)
{
    for (unsigned bit = range->bits; bit < ALL_BITS; bit++)
        host.s6_addr[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    return IN6_ARE_ADDR_EQUAL(&host, &range->first);
}

bool address_range_parse(const char *text, struct address_range *range)
{
    char host[INET6_ADDRSTRLEN] = "";
    size_t length = strcspn(text, "/");
    if (length >= sizeof host)
        return false;
    memcpy(host, text, length);
    struct in_addr ipv4;
    bool is_ipv4 = inet_pton(AF_INET, host, &ipv4) == 1;
    if (is_ipv4)
        range->first = map_ipv4(ipv4);
    else if (inet_pton(AF_INET6, host, &range->first) != 1)
        return false;
    range->bits = ALL_BITS;
    if (text[length] == '\0')
        return true;
    const char *prefix = text + length + 1;
    size_t digits = strspn(prefix, "0123456789");
    if (digits == 0 || digits > 3 || prefix[digits] != '\0')
        return false;
    range->bits = (unsigned)strtoul(prefix, NULL, 10) + (is_ipv4 ? IPV4_OFFSET * 8 : 0);
    return range->bits <= ALL_BITS && starts_range(range, range->first);
}

bool address_range_holds(const struct address_range *range, struct in6_addr host)
{
    return IN6_IS_ADDR_V4MAPPED(&host) == IN6_IS_ADDR_V4MAPPED(&range->first) && starts_range(range, host);
}

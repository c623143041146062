/* IPv4 and IPv6 socket addresses. */
#ifndef GATEWAY_HTTP_ADDRESS_H
#define GATEWAY_HTTP_ADDRESS_H

#include <stdbool.h>
#include <sys/socket.h>

bool address_is_loopback(const struct sockaddr_storage *address);
/* As in 127.0.0.1:8787 or [::1]:8787. */
void address_format(const struct sockaddr_storage *address, char *out, size_t size);

#endif

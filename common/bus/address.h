/* Where Redis is, as written in `redis.url` and `redis.sentinels`. */
#ifndef COMMON_BUS_ADDRESS_H
#define COMMON_BUS_ADDRESS_H

#include "kernelgate/failure.h"

struct redis_endpoint {
    char host[256]; /* With port 0, the path of a Unix socket. */
    int port;
};

struct redis_url {
    struct redis_endpoint endpoint;
    char user[256];
    char password[1024];
    int database;
    bool has_tls; /* The Sentinels then have it too. */
};

enum {
    REDIS_ENDPOINT_TEXT_SIZE = 272
};

/* A failure never repeats the URL, which may hold a password. */
int redis_url_parse(const char *text, struct redis_url *url, struct failure *failure);
/* HOST, HOST:PORT or [IPV6]:PORT. */
bool redis_endpoint_parse(const char *text, size_t size, int default_port, struct redis_endpoint *endpoint);
void redis_endpoint_format(const struct redis_endpoint *endpoint, char out[REDIS_ENDPOINT_TEXT_SIZE]);

#endif

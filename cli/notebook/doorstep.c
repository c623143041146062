#include "cli/notebook/doorstep.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernelgate/crypto.h"
#include "kernelgate/text.h"

enum {
    WAIT_S = 120,
    READ_S = 5,
    UID_COLUMN = 7
};

/* Root counts, since it can read the token anyway, and WSL's browsers come through a program of root's. */
static bool is_own_user(const struct sockaddr_in *peer, const struct sockaddr_in *own)
{
    char *ends = text_format(": %08X:%04X %08X:%04X 01 ", peer->sin_addr.s_addr, ntohs(peer->sin_port),
                             own->sin_addr.s_addr, ntohs(own->sin_port));
    FILE *sockets = fopen("/proc/net/tcp", "re");
    bool is_own = false;
    for (char line[256]; sockets && !is_own && fgets(line, sizeof line, sockets);) {
        if (!strstr(line, ends))
            continue;
        const char *at = line + strspn(line, " ");
        for (int i = 0; i < UID_COLUMN; i++) {
            at += strcspn(at, " ");
            at += strspn(at, " ");
        }
        uid_t uid = (uid_t)strtoul(at, NULL, 10);
        const char *sudoer = getenv("SUDO_UID");
        is_own = uid == 0 || uid == getuid() || (sudoer && uid == strtoul(sudoer, NULL, 10));
    }
    if (sockets)
        fclose(sockets);
    free(ends);
    return is_own;
}

static bool answer(int visitor, const char *key, const char *link)
{
    char request[8192] = "";
    setsockopt(visitor, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){READ_S}, sizeof(struct timeval));
    /* To its end, or closing would reset the connection. */
    for (ssize_t size = 0, got; !strstr(request, "\r\n\r\n"); size += got) {
        if ((got = read(visitor, request + size, sizeof request - 1 - size)) <= 0)
            break;
    }
    return text_starts_with(request, "GET /") && text_starts_with(request + strlen("GET /"), key) &&
           dprintf(visitor,
                   "HTTP/1.1 303 See Other\r\nLocation: %s\r\nCache-Control: no-store\r\n"
                   "Content-Length: 0\r\nConnection: close\r\n\r\n",
                   link) > 0;
}

static void serve(int listener, const struct sockaddr_in *own, const char *key, const char *link)
{
    alarm(WAIT_S);
    for (bool is_done = false; !is_done;) {
        struct sockaddr_in peer = {0};
        int visitor = accept(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
        if (visitor < 0)
            return;
        is_done = is_own_user(&peer, own) && answer(visitor, key, link);
        close(visitor);
    }
}

char *doorstep_open(const char *link, pid_t *pid)
{
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    char key[33];
    crypto_random_hex(key, sizeof key);
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return NULL;
    bool is_listening = bind(listener, (struct sockaddr *)&own, sizeof own) == 0 &&
                        listen(listener, SOMAXCONN) == 0 &&
                        getsockname(listener, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0;
    *pid = is_listening ? fork() : -1;
    if (*pid == 0) {
        /* Whoever reads the command's output must not wait for us. */
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        serve(listener, &own, key, link);
        _exit(0);
    }
    close(listener);
    return *pid > 0 ? text_format("http://127.0.0.1:%d/%s", ntohs(own.sin_port), key) : NULL;
}

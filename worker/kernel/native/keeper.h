/*
 * The keeper is the small program that outlasts Python in a sandbox. Its standard input is a packet socket to
 * the worker. When that closes, as it does when the worker is killed, the keeper ends everything beneath it.
 *
 *   keeper hold                        is process 1 of a bubblewrap sandbox
 *   keeper keep                        is the parent of a kernel or a command, and reports exits
 *   keeper referee                     the same, and rules on calls that name a process (the Landlock tier)
 *   keeper network PID RULES NFT PASTA connects the sandbox of process PID, and is pasta's parent
 */
#ifndef KERNELGATE_KEEPER_H
#define KERNELGATE_KEEPER_H

enum {
    WORKER_FD = 0,
    LISTENER_FD = 3
};

/* Answers one call that seccomp has held: it goes ahead only if it names a process beneath the keeper. */
void referee_rule(int listener);

/* Returns 0 once the network is up and fenced; otherwise it has said why on standard error. */
int network_connect(char **arguments);

#endif

/*
 * The keeper is the small program that outlasts Python in a sandbox. Its standard input is a packet socket to
 * the worker. When that closes, as it does when the worker is killed, the keeper ends everything beneath it.
 *
 *   keeper hold                        is process 1 of a bubblewrap sandbox, and makes sockets there
 *   keeper keep                        is the parent of a kernel or a command, and reports exits
 *   keeper supervise WRITABLE...       the same, and rules on what Landlock does not govern
 *   keeper network PID RULES NFT PASTA connects the sandbox of process PID, and is pasta's parent
 *   keeper guard PID STEP...           keeps mounts in that sandbox
 *   keeper overlay LOWER UPPER WORK... makes a layered volume's view, and stays until the worker has it open
 *   keeper within FD PROGRAM...        runs a program in such a view
 *   keeper nest KEEPER FILTER STEP...  builds and holds a live copy's sandbox
 *
 * A step of `guard` is `read PATH`, `write PATH` or `clear PATH`.
 *
 * The first two arguments of `nest` are paths inside that sandbox. A step is `memory BYTES PATH`,
 * `read HOST PATH`, `write HOST PATH`, or `carry - PATH` for a mount of the original's beneath one of those.
 */
#ifndef KERNELGATE_KEEPER_H
#define KERNELGATE_KEEPER_H

#include <stdbool.h>
#include <sys/types.h>

struct seccomp_notif;

enum {
    WORKER_FD = 0,
    LISTENER_FD = 3
};

/* From linux/mount.h, which cannot be included beside sys/mount.h everywhere. */
enum {
    TREE_CLONE = 1,
    TREE_RECURSIVE = 0x8000,
    MOVE_BETWEEN_FDS = 0x04 | 0x40,
    FLAG_READ_ONLY = 1,
    FLAGS_NO_SUID_NO_DEVICES = 2 | 4,
};

/* Answers one call that seccomp has held. It may name only a process beneath the keeper, or a file beneath
 * one of `writable`, which ends with NULL. */
void supervise_call(int listener, char *const *writable);

/* Kills and collects every process beneath this one, and returns how many there were. */
int descendants_end(void);

bool modes_is_call(int number);
/* Carries out a held chmod. Returns 0 or an errno. */
int modes_change(int listener, const struct seccomp_notif *call, char *const *writable);

/* Returns 0 once the network is up and fenced; otherwise it has said why on standard error. */
int network_connect(char **arguments);

/* Answers the worker's requests for sockets, until it hangs up. */
void sockets_serve(void);

/* Moves to a new user namespace, with the same ids, and to new ones of those `kinds`. `process` is
 * /proc/self. */
bool namespaces_unshare(int process, int kinds);
int view_make(char *const *paths, int count);
/* Takes the descriptor of a view's mount namespace. False with errno. */
bool view_enter(int view);

int nest_build(char *const *arguments, int count);
/* `steps` ends with NULL. Returns once the sandbox has ended, or with its reason on standard error. */
int guard_keep(pid_t init, char *const *steps);

#endif

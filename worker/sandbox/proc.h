/* Quick questions about one process. */
#ifndef WORKER_SANDBOX_PROC_H
#define WORKER_SANDBOX_PROC_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    PROC_TEXT_SIZE = 8192
};

/* The start of /proc/PID/NAME. False if there is none. */
bool proc_read(pid_t pid, const char *name, char text[PROC_TEXT_SIZE]);

/* Whole, with the NULs between its words, and more after them. One that is exiting has none. */
void proc_command_line(pid_t pid, char line[PROC_TEXT_SIZE]);
/* Its short name, if it runs something other than `line`. Arguments may hold secrets, so none is given. */
bool proc_name_unless(pid_t pid, const char line[PROC_TEXT_SIZE], char name[PROC_TEXT_SIZE]);

/* Whether its parent gets a signal when it ends, as after any ordinary fork. */
bool proc_signals_exit(pid_t pid);

/* -1 once it is gone. One system call. */
int64_t proc_cpu_ns(pid_t pid);
/* Resident and backed by no file, from one short read; -1 once it is gone. */
int64_t proc_own_bytes(pid_t pid);
/* The same in two steps, for asking often. */
int proc_open_memory(pid_t pid);
int64_t proc_read_own_bytes(int fd);
/* Its processor time, with that of the children it has waited for; -1 once it is gone. */
int64_t proc_family_cpu_ms(pid_t pid);
/* Whether its first thread waits for time to pass or a child to end, rather than for another thread. */
bool proc_is_sleeping(pid_t pid);
/* That thread's letter, as ps shows it: R if it runs or waits for a CPU, S asleep, T stopped, X gone. */
char proc_state(pid_t pid, pid_t thread);
/* The bytes in the tmpfs that it has at `inner`, and that one's device if asked for. 0 if `pid` is. */
int64_t proc_folder_bytes(pid_t pid, const char *inner, dev_t *device);
int proc_oom_score(pid_t pid);
void proc_set_oom_score(pid_t pid, int score);

/* A moment, fine enough to tell which processes began after it. */
struct proc_mark {
    int64_t tick;
    pid_t last_pid;
};

struct proc_mark proc_mark_now(void);
bool proc_began_after(pid_t pid, struct proc_mark mark);

#endif

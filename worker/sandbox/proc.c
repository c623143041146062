#include "worker/sandbox/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "kernelgate/memory.h"

enum {
    PATH_SIZE = 64,
    MIN_ENTRY_BYTES = 1024
};
/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_USER_TIME = 14,
    STAT_START_TIME = 22,
    STAT_EXIT_SIGNAL = 38
};

static int open_file(pid_t pid, const char *name, int flags)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, flags | O_CLOEXEC);
}

bool proc_read(pid_t pid, const char *name, char text[PROC_TEXT_SIZE])
{
    int fd = open_file(pid, name, O_RDONLY);
    ssize_t size = fd < 0 ? -1 : read(fd, text, PROC_TEXT_SIZE - 1);
    if (fd >= 0)
        close(fd);
    text[size > 0 ? size : 0] = '\0';
    return size > 0;
}

void proc_command_line(pid_t pid, char line[PROC_TEXT_SIZE])
{
    memset(line, 0, PROC_TEXT_SIZE);
    proc_read(pid, "cmdline", line);
}

bool proc_name_unless(pid_t pid, const char line[PROC_TEXT_SIZE], char name[PROC_TEXT_SIZE])
{
    proc_command_line(pid, name);
    if (!name[0] || memcmp(name, line, PROC_TEXT_SIZE) == 0 || !proc_read(pid, "comm", name))
        return false;
    name[strcspn(name, "\n")] = '\0';
    return true;
}

/* The sum of `count` fields from `first` on, or -1. */
static int64_t stat_fields(pid_t pid, int first, int count)
{
    char text[PROC_TEXT_SIZE];
    char *at = proc_read(pid, "stat", text) ? strrchr(text, ')') : NULL;
    for (int field = STAT_STATE; at && field <= first; field++)
        at = strchr(at + 1, ' ');
    int64_t sum = at ? 0 : -1;
    while (at && count-- > 0)
        sum += strtoll(at, &at, 10);
    return sum;
}

bool proc_signals_exit(pid_t pid)
{
    return stat_fields(pid, STAT_EXIT_SIGNAL, 1) > 0;
}

int64_t proc_cpu_ns(pid_t pid)
{
    /* What clock_getcpuclockid gives, without the system call that it spends on checking. */
    clockid_t clock = (clockid_t)(~(unsigned)pid << 3 | 2);
    struct timespec used;
    return clock_gettime(clock, &used) == 0 ? used.tv_sec * INT64_C(1000000000) + used.tv_nsec : -1;
}

int proc_open_memory(pid_t pid)
{
    return open_file(pid, "statm", O_RDONLY);
}

int64_t proc_read_own_bytes(int fd)
{
    char text[160] = "", *at = text;
    if (pread(fd, text, sizeof text - 1, 0) <= 0)
        return -1;
    int64_t pages[3]; /* Mapped, resident, and resident with a file behind them. */
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        pages[i] = strtoll(at, &at, 10);
    return (pages[1] - pages[2]) * sysconf(_SC_PAGESIZE);
}

int64_t proc_own_bytes(pid_t pid)
{
    int fd = proc_open_memory(pid);
    if (fd < 0)
        return -1;
    int64_t bytes = proc_read_own_bytes(fd);
    close(fd);
    return bytes;
}

int64_t proc_family_cpu_ms(pid_t pid)
{
    int64_t ticks = stat_fields(pid, STAT_USER_TIME, 4);
    return ticks < 0 ? -1 : ticks * 1000 / sysconf(_SC_CLK_TCK);
}

bool proc_is_sleeping(pid_t pid)
{
    char text[PROC_TEXT_SIZE], *at = text;
    if (!proc_read(pid, "syscall", text))
        return false;
    long call = strtol(at, &at, 10);
    /* Before 3.11, Python sleeps in a select with no descriptors. */
    return call == SYS_clock_nanosleep || call == SYS_wait4 ||
           (call == SYS_pselect6 && strtol(at, NULL, 16) == 0);
}

char proc_state(pid_t pid, pid_t thread)
{
    char name[PATH_SIZE / 2], text[PROC_TEXT_SIZE];
    snprintf(name, sizeof name, "task/%d/stat", thread);
    const char *name_end = proc_read(pid, name, text) ? strrchr(text, ')') : NULL;
    if (!name_end || !name_end[1])
        return 'X';
    return name_end[2];
}

int64_t proc_folder_bytes(pid_t pid, const char *inner, dev_t *device)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/root%s", pid, inner);
    struct statvfs folder;
    struct stat status;
    if (pid == 0 || statvfs(path, &folder) != 0)
        return 0;
    if (device && stat(path, &status) == 0)
        *device = status.st_dev;
    return (int64_t)((folder.f_blocks - folder.f_bfree) * folder.f_frsize +
                     (folder.f_files - folder.f_ffree) * MIN_ENTRY_BYTES);
}

int proc_oom_score(pid_t pid)
{
    char text[PROC_TEXT_SIZE];
    return proc_read(pid, "oom_score_adj", text) ? (int)strtol(text, NULL, 10) : 0;
}

void proc_set_oom_score(pid_t pid, int score)
{
    int fd = open_file(pid, "oom_score_adj", O_WRONLY);
    if (fd >= 0) {
        dprintf(fd, "%d", score);
        close(fd);
    }
}

struct proc_mark proc_mark_now(void)
{
    static int load_fd = -1; /* Kept open, because this is on every cell's path. Only the loop calls it. */
    if (load_fd < 0)
        load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    char text[128] = "";
    const char *last =
        load_fd >= 0 && pread(load_fd, text, sizeof text - 1, 0) > 0 ? strrchr(text, ' ') : NULL;
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    int64_t rate = sysconf(_SC_CLK_TCK);
    return (struct proc_mark){now.tv_sec * rate + now.tv_nsec * rate / 1000000000,
                              last ? (pid_t)strtol(last, NULL, 10) : 0};
}

/* Start times are in hundredths of a second, which holds many cells. Within one, pids give the order. */
bool proc_began_after(pid_t pid, struct proc_mark mark)
{
    enum {
        WRAPPED = 16384
    };
    int64_t tick = stat_fields(pid, STAT_START_TIME, 1);
    if (tick != mark.tick)
        return tick > mark.tick;
    return abs(pid - mark.last_pid) < WRAPPED ? pid > mark.last_pid : pid < mark.last_pid;
}

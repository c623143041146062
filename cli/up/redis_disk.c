/*
 * Blocks are set aside past the end of Redis's file, where only its appends can use them. If they run out
 * too, Redis goes on in memory alone, and writes a new file once there is room for one.
 */
#include "cli/up/redis_disk.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/up/append_file.h"
#include "kernelgate/bus.h"
#include "kernelgate/disk.h"
#include "kernelgate/log.h"
#include "kernelgate/text.h"

/* Returns how much is set aside afterwards. Some file systems cannot do it. */
static int64_t set_aside(int folder, int64_t bytes)
{
    int fd = append_file_open(folder);
    if (fd < 0)
        return 0;
    struct stat file;
    int64_t aside = fstat(fd, &file) == 0 ? file.st_blocks * S_BLKSIZE - file.st_size : bytes;
    if (aside < bytes * 3 / 4 && fallocate(fd, FALLOC_FL_KEEP_SIZE, file.st_size, bytes) == 0)
        aside = bytes;
    close(fd);
    return aside > 0 ? aside : 0;
}

static bool set_appending(const struct private_redis *redis, bool on)
{
    char *answer =
        bus_ask_local(redis->socket_path, on ? "CONFIG SET appendonly yes" : "CONFIG SET appendonly no");
    bool done = text_equal(answer, "OK");
    free(answer);
    return done;
}

static int64_t used_memory_bytes(const char *info)
{
    const char *found = strstr(info, "used_memory:");
    return found ? strtoll(strchr(found, ':') + 1, NULL, 10) : 0;
}

static void tend_in_folder(struct private_redis *redis, int folder)
{
    struct disk_room room = disk_room_of(folder);
    int64_t aside_bytes = redis->memory_only ? 0 : set_aside(folder, room.margin_bytes);
    if (!redis->memory_only && room.free_bytes >= room.margin_bytes)
        return;
    char *info = bus_ask_local(redis->socket_path, "INFO");
    if (!info)
        return;
    /* Ask Redis each time, because a restart turns its append-only file back on. */
    redis->memory_only = strstr(info, "aof_enabled:0") != NULL;
    if (redis->memory_only) {
        if (room.free_bytes >= room.margin_bytes + used_memory_bytes(info) && set_appending(redis, true)) {
            redis->memory_only = false;
            log_info("The disk has room again, so Redis saves its data again.");
        }
    } else if (aside_bytes + room.free_bytes < room.small_bytes ||
               strstr(info, "aof_last_write_status:err")) {
        if ((redis->memory_only = set_appending(redis, false)))
            log_error(
                "The disk of %s is full. Until it has room, Redis keeps changes to notebooks, tokens and "
                "sessions in memory alone, and a stop would lose them.",
                redis->folder);
    }
    free(info);
}

void redis_disk_tend(struct private_redis *redis)
{
    int folder = open(redis->folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return;
    tend_in_folder(redis, folder);
    close(folder);
}

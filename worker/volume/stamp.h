/*
 * A stamp sums up a file's status: which file it is, its size, and when it last changed. Linux sets that time
 * (the ctime), and no program can set it back. So a file with the same stamp as before has the same bytes,
 * and need not be read, provided that the stamp was sound when it was taken.
 */
#ifndef WORKER_VOLUME_STAMP_H
#define WORKER_VOLUME_STAMP_H

#include <stdbool.h>
#include <sys/stat.h>

bool stamp_is_same(const struct stat *left, const struct stat *right);

/* fstat, for a file that is open only to read. `*sound` says that any later write will change the stamp. */
int stamp_take(int fd, struct stat *status, bool *sound);

/* For a file that the caller has just made, and nobody else has open. Its stamp is sound after stamp_wait. */
bool stamp_will_be_sound(int fd, const struct stat *status);
/* Blocks for a tick of the clock that dates files. */
void stamp_wait(void);

#endif

/*
 * Every user of a machine can read a browser's arguments, so the link, which holds the token, must not be
 * one. The browser gets a loopback address that redirects to it, once, and only for this user. A private file
 * would not do: a browser from a snap cannot read one.
 */
#ifndef CLI_NOTEBOOK_DOORSTEP_H
#define CLI_NOTEBOOK_DOORSTEP_H

#include <sys/types.h>

/* The address, to free(), or NULL. The process `*pid` answers there until it has been visited, or gives up.
 */
char *doorstep_open(const char *link, pid_t *pid);

#endif

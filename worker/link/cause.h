/* Puts a kernel's death into words. */
#ifndef KERNELGATE_LINK_CAUSE_H
#define KERNELGATE_LINK_CAUSE_H

/* The stack in faulthandler's `report`, most recent call first, with cells under their usual names. To
 * free(). */
char *cause_trace(const char *report);
/* `signal` is 0 for an exit with `code`. `trace` is from cause_trace. To free(). */
char *cause_describe(int signal, int code, const char *trace);

#endif

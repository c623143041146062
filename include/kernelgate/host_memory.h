/* How much more memory this process and its children can take. */
#ifndef KERNELGATE_HOST_MEMORY_H
#define KERNELGATE_HOST_MEMORY_H

#include <stdint.h>

/* The least that the host, or any cgroup around this process, has left. INT64_MAX if none of them says. */
int64_t host_available_bytes(void);
/* The same, from the proc/ and sys/ in the folder `root`. */
int64_t host_available_bytes_beneath(const char *root);

/* How many processes Linux has killed for lack of memory: in this cgroup if that says, or else on the host.
 */
int64_t host_oom_kills(void);
int64_t host_oom_kills_beneath(const char *root);

#endif

/* Where a named environment lies in the state folder. The command line builds it, and the worker reads it. */
#ifndef KERNELGATE_ENVIRONMENTS_H
#define KERNELGATE_ENVIRONMENTS_H

/* NAME/ in it is a virtual environment of the system's Python, for one that has only `packages`. */
#define PLAIN_ENVIRONMENTS "environments"
/* NAME/ in it is for one that has `python` or `image`; see worker/kernel/environments/prepare.py. */
#define ENCLOSED_ENVIRONMENTS "worker/environments"

#endif

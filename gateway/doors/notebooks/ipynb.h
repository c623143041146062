/* Tells a notebook from a body that was sent by mistake, without building it. No I/O. */
#ifndef GATEWAY_DOORS_NOTEBOOKS_IPYNB_H
#define GATEWAY_DOORS_NOTEBOOKS_IPYNB_H

#include <stddef.h>

#include "kernelgate/failure.h"

/* Fails unless `text`, which ends with a NUL that `size` does not count, is one JSON object. */
int ipynb_check(const char *text, size_t size, struct failure *failure);

#endif

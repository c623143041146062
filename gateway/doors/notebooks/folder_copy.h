/* Copies a session's working folder into a folder of a workspace, one file at a time, replacing nothing. */
#ifndef GATEWAY_DOORS_NOTEBOOKS_FOLDER_COPY_H
#define GATEWAY_DOORS_NOTEBOOKS_FOLDER_COPY_H

#include "gateway/transfer/transfer.h"

/*
 * Both targets are borrowed until `done`. A link to a file becomes a copy of it.
 * ok: {left: [the first paths that could not be copied, such as sockets and other links], more_left}
 */
void folder_copy(const struct transfer_target *from, const struct transfer_target *to, transfer_done done,
                 void *context);

#endif

/* One notebook's unfinished runs: follows them, and saves those that have ended. See recorder.h. */
#ifndef GATEWAY_DOORS_NOTEBOOKS_RECORDING_H
#define GATEWAY_DOORS_NOTEBOOKS_RECORDING_H

#include "gateway/doors/notebooks/notebook.h"

struct recording;

typedef void recording_saved(void *context, const struct notebook_job *job);

/* `*held_bytes` counts the output that all recordings hold. */
struct recording *recording_new(struct gateway *gateway, const char *key, size_t *held_bytes,
                                recording_saved *on_saved, void *context);
const char *recording_key(const struct recording *recording);
/* Call every few seconds, with the value of its record. False once nothing more can come of those runs. */
bool recording_tend(struct recording *recording, json_t *runs);
void recording_drop(struct recording *recording);

#endif

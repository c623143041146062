/*
 * Keeps the output of cells that end while no page is open. Each save names the runs that are under way, in
 * its state:
 *
 *   {cursor: {session, incarnation?, seq}, unfinished: [{execution, after, cell, index, source, count}], ...}
 *
 * Every gateway follows those. If no page has saved a run soon after its end, one of them writes the outputs
 * into the notebook, and adds `ended: {done}` to the run so that the next page does not add them again.
 */
#ifndef GATEWAY_DOORS_NOTEBOOKS_RECORDER_H
#define GATEWAY_DOORS_NOTEBOOKS_RECORDER_H

#include "gateway/doors/notebooks/notebook.h"

struct recorder;

struct recorder *recorder_new(struct gateway *gateway);
/* Call after each save, and after a deletion. */
void recorder_note_save(struct recorder *recorder, const struct notebook_job *job);
void recorder_stop(struct recorder *recorder);
/* After the loop has ended. */
void recorder_free(struct recorder *recorder);

#endif

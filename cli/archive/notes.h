/* What the operator is told along the way, a line at a time, on standard error. */
#ifndef CLI_ARCHIVE_NOTES_H
#define CLI_ARCHIVE_NOTES_H

#include "kernelgate/buffer.h"

enum note_kind {
    NOTE_GENERAL,
    NOTE_SESSION,
    NOTE_FILE,
    NOTE_FAULT, /* Something is missing that should be there. */
    NOTE_KINDS,
};

struct notes {
    struct buffer text; /* All that was printed. */
    size_t counts[NOTE_KINDS];
};

/* Past some hundreds of a kind, they are only counted. Control characters are printed as escapes. */
void notes_add(struct notes *notes, enum note_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Says how many were only counted. */
void notes_finish(struct notes *notes);

#endif

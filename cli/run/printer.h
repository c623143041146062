/* Shows an execution's events in a terminal, and saves its images. Our own remarks go to standard error. */
#ifndef CLI_RUN_PRINTER_H
#define CLI_RUN_PRINTER_H

#include <jansson.h>
#include <stdbool.h>

struct printer {
    const char *folder;
    const char *stem; /* Images are STEM-1.png and so on, never in place of a file that is there. */
    unsigned last_image;
    json_t *image_paths; /* By display id, so that an update replaces its image. */
    bool mid_line;
    bool mentioned_browser;
    bool broken;     /* Standard output is closed, as after `| head`. */
    bool lossy;      /* Some output, an image or a file could not be saved. */
    int exit_status; /* What the code gave to sys.exit(), or -1. */
};

void printer_show(struct printer *printer, const json_t *event);
void printer_remark(struct printer *printer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void printer_saved(struct printer *printer, const char *path);
/* Writes to standard error as it is. */
void printer_prompt(struct printer *printer, const char *text, size_t size);

#endif

/* Shows an execution's events in a terminal, and saves its images. Our own remarks go to standard error. */
#ifndef CLI_RUN_OUTPUT_H
#define CLI_RUN_OUTPUT_H

#include <jansson.h>
#include <stdbool.h>

struct output {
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

void output_show(struct output *output, const json_t *event);
void output_remark(struct output *output, const char *format, ...) __attribute__((format(printf, 2, 3)));
void output_saved(struct output *output, const char *path);
/* Writes to standard error as it is. */
void output_prompt(struct output *output, const char *text, size_t size);

#endif

/* The file to which the private Redis appends each change. */
#ifndef CLI_UP_APPEND_FILE_H
#define CLI_UP_APPEND_FILE_H

/* For reading and writing; -1 if Redis has made none in its `folder`. */
int append_file_open(int folder);

/*
 * A power cut can leave zeros where the last writes should be, and Redis refuses to load those. This cuts
 * them off, once a copy of the whole file is safe in the same folder. Redis must not be running.
 */
void append_file_mend(const char *folder_path);

#endif

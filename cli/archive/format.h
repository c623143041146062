/*
 * What `backup` writes and `restore` reads is called an archive here, since a worker's "backup" is a
 * checkpoint that it saves in the background. docs/backup.md describes the format.
 */
#ifndef CLI_ARCHIVE_FORMAT_H
#define CLI_ARCHIVE_FORMAT_H

enum {
    FORMAT_VERSION = 1
};

#define FORMAT_MANIFEST "kernelgate-backup.json" /* The first entry: {format, version, created_at}. */
#define FORMAT_STATE "state"                     /* The folder that has the state folder's files. */
#define FORMAT_NOTES "notes.txt"                 /* The last entry: what `backup` said. */

#endif

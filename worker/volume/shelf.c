#include "worker/volume/shelf.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/text.h"
#include "worker/volume/leftovers.h"
#include "worker/volume/tree.h"

#define NAME "name"
#define IN_MEMORY "in-use"

int shelf_make(const char *folder)
{
    const char *id = strrchr(folder, '/') + 1;
    char *files = text_format("%s/files", folder), *name = text_format("%s/" NAME, folder);
    char *held = text_format("%s/" IN_MEMORY, folder);
    FILE *file = folder_make(files, 0700) == 0 ? fopen(name, "wxe") : NULL;
    bool written = file && fputs(id, file) >= 0;
    int rv = file && fclose(file) == 0 && written && link(name, held) == 0 ? 0 : -errno;
    free(files);
    free(name);
    free(held);
    return rv;
}

static void remove_if_unheld(const char *folder)
{
    char *name = text_format("%s/" NAME, folder);
    struct stat status;
    if (stat(name, &status) == 0 ? status.st_nlink < 2 : errno == ENOENT)
        tree_remove(folder);
    free(name);
}

void shelf_drop(const char *folder)
{
    char *held = text_format("%s/" IN_MEMORY, folder);
    unlink(held);
    free(held);
    remove_if_unheld(folder);
}

int shelf_hold(const char *folder, const char *link_path)
{
    char *name = text_format("%s/" NAME, folder), *fresh = text_format("%s.new", link_path);
    unlink(fresh);
    int rv = link(name, fresh) == 0 && rename(fresh, link_path) == 0 ? 0 : -errno;
    unlink(fresh); /* rename leaves both if they are one file already. */
    free(name);
    free(fresh);
    return rv;
}

char *shelf_find(const char *shelf, const char *link_path)
{
    struct buffer id = {0};
    bool is_sound =
        file_read(link_path, &id) == 0 && id.size > 0 && strspn(id.data, "0123456789abcdef") == id.size;
    char *folder = is_sound ? text_format("%s/%s", shelf, id.data) : NULL;
    buffer_free(&id);
    return folder;
}

void shelf_release(const char *shelf, const char *link_path)
{
    char *folder = shelf_find(shelf, link_path);
    unlink(link_path);
    if (folder)
        remove_if_unheld(folder);
    free(folder);
}

static void tidy(void *shelf, const char *id)
{
    char *folder = text_format("%s/%s", (const char *)shelf, id);
    shelf_drop(folder);
    free(folder);
}

void shelf_tidy(const char *shelf)
{
    leftovers_each(shelf, tidy, (void *)shelf);
}

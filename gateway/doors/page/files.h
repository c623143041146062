/* The notebook's built files, which web/build.mjs packs, compressed, into one embedded archive. */
#ifndef GATEWAY_DOORS_PAGE_FILES_H
#define GATEWAY_DOORS_PAGE_FILES_H

#include "gateway/http/http.h"

struct page_files;

struct page_files *page_files_open(void);
void page_files_free(struct page_files *files);

/* Replies with the file, or refuses as `not_found`. */
void page_files_serve(struct page_files *files, struct http_request *request, const char *name);

#endif

/* What a learned rule must not take in: shared directories, and credential stores. */
#pragma once

#include "learn/draft.h"

#define SEARCH_MAX_ENTRIES 200000

enum breadth {
	BREADTH_OWN,	   /* it may be opened in place of what is in it */
	BREADTH_TEMPORARY, /* it is opened if the work cannot do without */
	BREADTH_SHARED,	   /* it is never opened */
};

enum breadth breadth_of(const struct draft *draft, const char *path);

/* As is_credential_path(), but a file of certificates with no key among them is not one. */
bool is_store(const char *path);

/* Adds the stores that are beneath a directory now. Returns false if it could not search all. */
bool find_stores(const char *directory, strings *stores);

/* What a verification starts from: public keys, and checkpoints that were kept elsewhere. */
#pragma once

#include <jansson.h>

#include "audit/format.h"
#include "base/error.h"
#include "base/memory.h"

/* A checkpoint from outside the chain: where the chain has to pass. */
struct anchor {
	struct link link;
	char key[HASH_HEX + 1];
	bool kept; /* elsewhere; otherwise it is the log's own head */
};

typedef VEC(struct anchor) anchors;

struct trust {
	strings keys;
	anchors kept;
};

/* `checkpoint` has passed checkpoint_is_signed(). */
struct anchor anchor_of(const json_t *checkpoint, bool kept);
void anchors_sort(anchors *list);

/* A log's head, whoever signed it; JSON null if it is not JSON, and NULL if there is none. */
json_t *read_head(int directory);

/* A key in hex, or the path of a file that has one on each line. */
int trust_add_keys(strings *keys, const char *key_or_path, struct error *error);

/* Every checkpoint in a file of records. */
int trust_add_checkpoints(struct trust *trust, const char *path, struct error *error);
void trust_free(struct trust *trust);

/* Checkpoints: records that sign the chain before them with Ed25519. */
#pragma once

#include <sodium.h>

#include "audit/format.h"
#include "base/error.h"

#define KEY_HEX ((size_t)crypto_sign_PUBLICKEYBYTES * 2)

struct signer {
	unsigned char secret[crypto_sign_SECRETKEYBYTES];
	char key[KEY_HEX + 1]; /* the public one; empty until loaded */
};

/* Loads the key that signs the log in `directory`, or makes it. The caller holds the log's lock. */
int signer_load(struct signer *signer, const char *directory, struct error *error);

/* The checkpoint to go after `link`, for chain_record(). Takes the reference to `members`. */
json_t *checkpoint_new(const struct signer *signer, const struct link *link, json_t *members);

/* Whether its own `key` signed it. Whether that key is to be trusted is the caller's question. */
bool checkpoint_is_signed(const json_t *checkpoint);

bool is_public_key(const char *text);

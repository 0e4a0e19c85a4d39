/* Checks a log's chain and its signatures. */
#pragma once

#include "audit/query.h"
#include "audit/trust.h"

#define VERIFY_MAX_LISTED 20

/*
 * The verdict has `log`, `intact`, `records`, `first`, `last`, `since`, `checkpoints`, `unsigned`,
 * `keys`, `keysGiven`, `notes`, `faultCount` and `faults`: each with `record`, `place` and
 * `problem`, the first bad record first. Damage is among the faults, and `reader` gets none. Its
 * `on_record`, if it has one, gets the records that match `query`.
 */
int log_verify(const char *path, const struct trust *trust, const struct query *query,
	       const struct log_reader *reader, json_t **verdict, struct error *error);

/* Checks a log's chain and its signatures. */
#pragma once

#include "audit/cursor.h"
#include "audit/trust.h"

#define VERIFY_MAX_LISTED 20

/*
 * The verdict has `log`, `intact`, `records`, `first`, `last`, `since`, `checkpoints`, `unsigned`,
 * `keys`, `keysGiven`, `faultCount`, `faults` (each with `record`, `place` and `problem`, the first
 * bad record first) and `notes`. Damage is among the faults, and `reader` gets none. If it has an
 * `on_record`, that gets each record.
 */
int log_verify(const char *path, const struct trust *trust, const struct log_reader *reader,
	       json_t **verdict, struct error *error);

/* Appends records to the audit log, which any number of processes may share. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

#define RECORD_VERSION 1
#define LOG_SEGMENT "audit.jsonl"

struct log {
	char *path;
	int lock;
};

int log_open(struct log *log, const char *directory, struct error *error);
void log_close(struct log *log);

/*
 * Writes all of `records`, an array, or none; each gets `v`, `seq` and `prev`. `lines` gets the
 * text, also when the log could not take it.
 */
int log_append(struct log *log, const json_t *records, char **lines);

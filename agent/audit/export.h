/* Records in the forms that other programs read. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#define OCSF_VERSION "1.5.0"

/* RFC 4180, with no cell that a spreadsheet would take for a formula. */
void csv_write_header(FILE *stream);
void csv_write_record(FILE *stream, const json_t *record);

/* The record as an OCSF event. `version` is pinfold's. */
json_t *ocsf_event(const json_t *record, const char *version);

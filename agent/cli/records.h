/* Prints audit records, one a line. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

struct record_style {
	bool json;
	bool colour;
	bool hosts;	/* with a column for the host */
	int host_width; /* grows as longer names come by */
};

/* Whether `stream` is a terminal whose user has not asked for plain text. */
bool wants_colour(FILE *stream);

/* To standard output, in aligned columns or as JSON. */
void print_record(const json_t *record, struct record_style *style);

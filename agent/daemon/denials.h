/* Reads the kernel's events. */
#pragma once

#include "daemon/session.h"

/* Returns false for an event that turns out not to be this sandbox's policy at work. */
bool denial_from_event(const struct session *session, const struct event *event,
		       struct denial *denial);

/* Makes what denial_from_event() has read a record of an audited access, if it is one. */
bool denial_as_audited(const struct session *session, struct denial *denial);

/*
 * An open() with O_CREAT asks for the right to create before it knows whether an uncached file
 * exists. If it does, that refusal has had no effect, and the open gets a verdict of its own.
 */
bool denial_of_needless_creation(const struct event *event, const char *path);

/* A part of the event as a path. An incomplete one starts with "...". */
char *event_path(const struct event *event, enum event_part part);
json_t *event_process(const struct event *event); /* NULL if it has none */
char *event_abstract_name(const struct event *event);

/* Names the rule behind a denial of its paths. Returns false if the rules would allow it. */
bool denial_judge_paths(const struct session *session, struct denial *denial, unsigned int details);

char *describe_socket(unsigned int family, unsigned int type, unsigned int protocol);

/* Whether denial_from_event() may look at the filesystem. */
bool denial_looks_at_files(const struct event *event);

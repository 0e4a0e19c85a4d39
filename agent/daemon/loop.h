/* The agent's one event loop. */
#pragma once

#include <stdbool.h>

/* Stays where it is for as long as it is in the loop. */
struct watch {
	int fd;
	void (*ready)(void *owner);
	void *owner;
	bool writing; /* also ready when it can be written */
};

struct loop {
	int epoll;
	bool done;
};

int loop_open(struct loop *loop);
int loop_add(const struct loop *loop, struct watch *watch);
void loop_remove(const struct loop *loop, const struct watch *watch); /* closing it does too */
int loop_run(struct loop *loop);

/* Adds a watch that is ready every `ms` milliseconds. Its callback calls loop_timer_taken(). */
int loop_add_timer(const struct loop *loop, struct watch *watch, int ms);
void loop_timer_taken(const struct watch *watch);

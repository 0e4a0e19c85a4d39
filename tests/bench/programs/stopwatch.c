/*
 * Usage: stopwatch FD PAUSE COMMAND...
 *
 * Sleeps for PAUSE milliseconds, runs the command, and writes its wall time and CPU time in seconds
 * and its peak memory in KiB to FD. Python's own fork would add to the first and the last.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
	struct rusage usage;
	int report, status;
	double start;
	pid_t child;

	if (argc < 4)
		errx(2, "usage: stopwatch FD PAUSE COMMAND...");
	report = (int)strtol(argv[1], NULL, 10);
	if (fcntl(report, F_SETFD, FD_CLOEXEC) < 0)
		err(2, "descriptor %s", argv[1]);
	usleep(strtoul(argv[2], NULL, 10) * 1000);

	start = now();
	errno = posix_spawnp(&child, argv[3], NULL, NULL, argv + 3, environ);
	if (errno || wait4(child, &status, 0, &usage) < 0)
		err(2, "%s", argv[3]);
	dprintf(report, "%.9f %.6f %ld\n", now() - start,
		seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

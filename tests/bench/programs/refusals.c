/*
 * refusals DIRECTORY COUNT: opens DIRECTORY/N/M for each N and M below COUNT, as fast as it can.
 * Prints how many were refused, and the seconds that it took.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long refused_in(int directory, long count)
{
	long refused = 0;

	for (long i = 0; i < count; i++) {
		char name[32];
		int fd;

		snprintf(name, sizeof(name), "%ld", i);
		fd = openat(directory, name, O_RDONLY);
		if (fd >= 0)
			close(fd);
		else
			refused += errno == EACCES;
	}
	return refused;
}

int main(int argc, char **argv)
{
	long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0, refused = 0;
	double start = now();

	if (count <= 0 || chdir(argv[1]) < 0)
		return 2;
	for (long i = 0; i < count; i++) {
		char name[32];
		int directory;

		snprintf(name, sizeof(name), "%ld", i);
		directory = open(name, O_PATH | O_DIRECTORY);
		refused += refused_in(directory, count);
		close(directory);
	}
	printf("%ld %f\n", refused, now() - start);
	return 0;
}

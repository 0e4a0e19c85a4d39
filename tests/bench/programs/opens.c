/*
 * opens FILE...: prints the nanoseconds that an open and a close take, over the files in turn. It
 * takes the quickest of many short batches, which no interrupt and no other task has added to.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define BATCHES 40
#define ROUNDS 64

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	int64_t least = INT64_MAX;
	int next = 0;

	if (argc < 2)
		return 2;
	for (int batch = 0; batch < BATCHES; batch++) {
		int64_t start = now(), taken;

		for (int round = 0; round < ROUNDS; round++, next = (next + 1) % (argc - 1)) {
			int fd = open(argv[1 + next], O_RDONLY);

			if (fd < 0 || close(fd) < 0) {
				perror(argv[1 + next]);
				return 1;
			}
		}
		taken = now() - start;
		least = taken < least ? taken : least;
	}
	printf("%lld\n", (long long)least / ROUNDS);
	return 0;
}

/*
 * Usage: transfer PORT in|out BYTES
 *
 * Moves so many bytes over loopback, and prints how many that was a second. It first sends its last
 * two arguments in 32 bytes. The other end, in rows/tcp.py, closes when it is done.
 */
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char chunk[64 << 10];

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	struct timespec start, end;
	long long size, moved = 0;
	ssize_t step;

	if (argc != 4)
		errx(2, "usage: transfer PORT in|out BYTES");
	address.sin_port = htons(strtoul(argv[1], NULL, 10));
	size = strtoll(argv[3], NULL, 10);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "cannot connect");
	clock_gettime(CLOCK_MONOTONIC, &start);
	dprintf(fd, "%-8s%24lld", argv[2], size);
	for (; !strcmp(argv[2], "out") && moved < size; moved += step)
		if ((step = write(fd, chunk, sizeof(chunk))) < 0)
			err(1, "cannot send");
	shutdown(fd, SHUT_WR);
	while ((step = read(fd, chunk, sizeof(chunk))) > 0)
		moved += step;
	clock_gettime(CLOCK_MONOTONIC, &end);
	if (step < 0 || moved < size)
		errx(1, "the transfer ended after %lld bytes", moved);
	printf("%.0f\n", (double)moved / ((double)(end.tv_sec - start.tv_sec) +
					  (double)(end.tv_nsec - start.tv_nsec) / 1e9));
	return 0;
}

#include <stdio.h>

/* The Makefile takes this from config.h. */
#ifndef GREETING
#define GREETING "configure has not run."
#endif

int main(void)
{
	puts(GREETING);
	return 0;
}

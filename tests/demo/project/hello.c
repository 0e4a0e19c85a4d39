#include <stdio.h>

#include "config.h"

int main(void)
{
	puts(GREETING);
	return 0;
}

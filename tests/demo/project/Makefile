hello: hello.c config.h
	gcc -O2 -Wall -o $@ hello.c

config.h: configure
	./configure

hello: hello.c config.h
	gcc -O2 -include config.h -o $@ hello.c

config.h: configure
	./configure

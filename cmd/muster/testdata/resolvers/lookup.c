// Prints the addresses of each argument on a line, through the C library's resolver.
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>

int main(int argc, char **argv) {
	for (int i = 1; i < argc; i++) {
		struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
		int failure = getaddrinfo(argv[i], NULL, &hints, &found);
		if (failure) {
			puts(failure == EAI_NONAME ? "not-found" : gai_strerror(failure));
			continue;
		}
		for (struct addrinfo *a = found; a; a = a->ai_next) {
			char text[64];
			getnameinfo(a->ai_addr, a->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST);
			printf("%s ", text);
		}
		puts("");
		freeaddrinfo(found);
	}
}

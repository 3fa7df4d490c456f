// Resolves each argument with glibc, and prints a line of the microseconds that it took and the addresses.
#include <netdb.h>
#include <nss.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>

static double micros(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int argc, char **argv) {
	// Neither the machine's nsswitch.conf nor its nscd has a say.
	if (__nss_configure_lookup("hosts", "dns") != 0) {
		fputs("cannot confine lookups to DNS\n", stderr);
		return 1;
	}
	for (int i = 1; i < argc; i++) {
		struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
		double began = micros();
		int failure = getaddrinfo(argv[i], NULL, &hints, &found);
		if (failure) {
			fprintf(stderr, "%s: %s\n", argv[i], gai_strerror(failure));
			return 1;
		}
		printf("%.1f", micros() - began);
		for (struct addrinfo *a = found; a; a = a->ai_next) {
			char text[64];
			getnameinfo(a->ai_addr, a->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST);
			printf(" %s", text);
		}
		puts("");
		freeaddrinfo(found);
	}
}

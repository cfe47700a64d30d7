#include "common.h"

#include <cstdio>
#include <cstring>

#include "llama.h"

const char * common_commit();
bool http_is_secure();

int common_main(int argc, char ** argv) {
    const char * flag = argc == 2 ? argv[1] : "";
    if (!strcmp(flag, "--version")) {
        fprintf(stderr, "version: %d (%s)\n", llama_build_number(), common_commit());
    } else if (!strcmp(flag, "--list-devices")) {
        llama_print_devices();
    } else if (!strcmp(flag, "--https")) {
        puts(http_is_secure() ? "yes" : "no");
    } else {
        fprintf(stderr, "usage: %s --version | --list-devices | --https\n", argv[0]);
        return 2;
    }
    return 0;
}

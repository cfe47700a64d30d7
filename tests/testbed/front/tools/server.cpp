// It serves nothing. --page lists the files of the web page that it holds.
#include <cstring>

#include "common.h"

void server_print_page();

int program_main(int argc, char ** argv) {
    if (argc == 2 && !strcmp(argv[1], "--page")) {
        server_print_page();
        return 0;
    }
    return common_main(argc, argv);
}

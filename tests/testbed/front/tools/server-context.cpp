#include <cstdio>

const char * page_files();
int mtmd_build_number();

void server_print_page() { printf("the page of build %d:\n%s", mtmd_build_number(), page_files()); }

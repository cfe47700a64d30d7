#include "common.h"

int main(int argc, char ** argv) { return common_main(argc, argv); }

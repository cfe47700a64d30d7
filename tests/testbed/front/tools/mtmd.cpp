#include "llama.h"

int mtmd_build_number() { return llama_build_number(); }

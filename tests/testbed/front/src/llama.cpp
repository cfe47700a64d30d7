#include "llama.h"

#include <cstdio>

#include "ggml-backend.h"
#include "llama-version.h"

int llama_build_number() { return LLAMA_BUILD_NUMBER; }

void llama_print_devices() {
    ggml_backend_load_all();
    printf("Available devices:\n");
    for (size_t i = 0; i < ggml_backend_dev_count(); i++) {
        ggml_backend_dev_t device = ggml_backend_dev_get(i);
        if (ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU) {
            printf("  %s: %s\n", ggml_backend_dev_name(device), ggml_backend_dev_description(device));
        }
    }
}

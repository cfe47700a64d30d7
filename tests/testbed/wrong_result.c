// Preloaded into a real program, this spoils every result that is read back from a Vulkan device.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

// ggml's tensor starts with these two fields.
struct tensor { int type; void * buffer; };

const char * ggml_backend_buffer_name(void * buffer);

void ggml_backend_tensor_get(const struct tensor * tensor, void * data, size_t offset, size_t size) {
    __typeof__(&ggml_backend_tensor_get) real = dlsym(RTLD_NEXT, "ggml_backend_tensor_get");
    real(tensor, data, offset, size);
    if (size >= sizeof(float) && strstr(ggml_backend_buffer_name(tensor->buffer), "Vulkan")) {
        *(float *) data += 100;
    }
}

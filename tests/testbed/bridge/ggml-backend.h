// The part of ggml's interface that front/ calls, over the HIP library of slim/.
#pragma once

#include <cstddef>

typedef size_t ggml_backend_dev_t;
enum { GGML_BACKEND_DEVICE_TYPE_CPU, GGML_BACKEND_DEVICE_TYPE_GPU };

size_t ggml_backend_dev_count();

inline void ggml_backend_load_all() {}
inline ggml_backend_dev_t ggml_backend_dev_get(size_t index) { return index; }
inline int ggml_backend_dev_type(ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_GPU; }
inline const char * ggml_backend_dev_name(ggml_backend_dev_t) { return "ROCm"; }
inline const char * ggml_backend_dev_description(ggml_backend_dev_t) { return "AMD GPU"; }

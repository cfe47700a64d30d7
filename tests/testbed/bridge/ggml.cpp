#include "ggml-backend.h"

extern "C" int device_count();

size_t ggml_backend_dev_count() { return device_count(); }

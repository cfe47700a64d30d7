// ROCm's libraries, each loading the next as the real ones do. STANDIN_GPUS says how many GPUs they see.
#include <stdlib.h>

#if defined(hsa_runtime64)
int hsa_count(void) { return getenv("STANDIN_GPUS") ? atoi(getenv("STANDIN_GPUS")) : 0; }
#elif defined(amdhip64)
int hsa_count(void);
int hipGetDeviceCount(int * count) { *count = hsa_count(); return 0; }
#elif defined(rocblas)
int rocblas_create(void) { return 0; }
#elif defined(hipblas)
int rocblas_create(void);
int hipblasCreate(void ** handle) { return rocblas_create(); }
int hipblasDestroy(void * handle) { return 0; }
#endif

#pragma once

typedef void * hipblasHandle_t;
enum { HIPBLAS_STATUS_SUCCESS };
extern "C" int hipblasCreate(hipblasHandle_t * handle);
extern "C" int hipblasDestroy(hipblasHandle_t handle);

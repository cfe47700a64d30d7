// As much of HIP as tests/testbed/slim uses, for g++.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define __global__
#define __device__
#define __noinline__

static const struct { int x; } threadIdx = {0}, blockIdx = {0};
__attribute__((used)) static const char offload_bundle[] = STANDIN_TARGETS;

// Reading <math.h> would take most of each compile.
extern "C" float expf(float);

enum { hipSuccess };
extern "C" int hipGetDeviceCount(int * count);

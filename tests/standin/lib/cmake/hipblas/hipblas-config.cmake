add_library(roc::hipblas SHARED IMPORTED)
get_filename_component(lib "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
set_target_properties(roc::hipblas PROPERTIES IMPORTED_LOCATION "${lib}/libhipblas.so")

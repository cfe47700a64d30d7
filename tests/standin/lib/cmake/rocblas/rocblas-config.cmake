add_library(roc::rocblas SHARED IMPORTED)
get_filename_component(lib "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
set_target_properties(roc::rocblas PROPERTIES IMPORTED_LOCATION "${lib}/librocblas.so")

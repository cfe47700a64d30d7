add_library(hip::host SHARED IMPORTED)
get_filename_component(lib "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
set_target_properties(hip::host PROPERTIES IMPORTED_LOCATION "${lib}/libamdhip64.so")

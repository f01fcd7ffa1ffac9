set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
# So that a build can be copied to a machine with a GPU.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_executable(range_cost range_cost.c)
target_include_directories(range_cost PRIVATE ../../proto)
target_link_libraries(range_cost PRIVATE libgpud dep::nvidia Threads::Threads ${CMAKE_DL_LIBS})

add_executable(feeder feeder.c)
target_link_libraries(feeder PRIVATE proto)

add_executable(sqlite_append sqlite_append.c)
target_link_libraries(sqlite_append PRIVATE store)

add_library(bare_cupti SHARED bare_cupti.c)
target_link_libraries(bare_cupti PRIVATE dep::nvidia Threads::Threads ${CMAKE_DL_LIBS})

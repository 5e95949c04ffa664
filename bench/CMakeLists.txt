add_executable(unwinder_bench unwinder.cpp)
target_link_libraries(unwinder_bench PRIVATE locus_unwind locus_perf_data deps::dw)
set_target_properties(unwinder_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(fleet_host fleet_host.cpp)
target_link_libraries(fleet_host PRIVATE locus_profile)
set_target_properties(fleet_host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(replay_bench replay.cpp)
target_link_libraries(replay_bench PRIVATE locus_record)
set_target_properties(replay_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Each FOLDER/NAME_test.c is one program, FOLDER_NAME_test, which ctest knows as FOLDER/NAME.
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
find_package(Threads REQUIRED)

set(protocol_libraries scened_protocol)
set(scene_libraries scened_scene_static)
set(server_libraries scened_server_static scened_client_static)
set(client_libraries ${server_libraries})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
foreach(source ${sources})
    string(REGEX MATCH "^[^/]+" folder ${source})
    string(REGEX REPLACE "_test\\.c$" "" name ${source})
    string(REPLACE "/" "_" program ${name}_test)
    add_executable(${program} ${source})
    target_link_libraries(${program} PRIVATE ${${folder}_libraries} PkgConfig::cmocka
                                             Threads::Threads)
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${CMAKE_CURRENT_BINARY_DIR})
    # The tests' own code needs no speed, and sanitized code is slow to optimise.
    target_compile_options(${program} PRIVATE -O0 -g)
    if(name MATCHES "allocation$") # See support/allocation.h.
        target_link_options(${program} PRIVATE
                            LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup
                            LINKER:--wrap=aligned_alloc)
    endif()
    add_test(NAME ${name} COMMAND ${program})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()

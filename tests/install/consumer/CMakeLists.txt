# An outside project, which knows scened only as it is installed.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES C CXX)
find_package(scened 0.1 REQUIRED)

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE scened::server)

add_executable(headers headers.cpp)
target_compile_options(headers PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(headers PRIVATE scened::scened)

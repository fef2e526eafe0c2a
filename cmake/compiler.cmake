if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

# Fused multiply-add would change result bits from one machine to the next.
set(SCENED_CODE_OPTIONS -ffp-contract=off -fno-math-errno -fno-semantic-interposition)
if(SCENED_TESTS)
    # Assertions turn every test, and the simulation above all, into a check of the invariants.
    list(APPEND SCENED_CODE_OPTIONS -UNDEBUG)
endif()
if(SCENED_SANITIZE)
    if(SCENED_SANITIZE STREQUAL thread)
        set(sanitizers -fsanitize=thread)
    else()
        set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    endif()
    list(APPEND SCENED_CODE_OPTIONS ${sanitizers} -fno-omit-frame-pointer)
    add_link_options(${sanitizers})
endif()

add_compile_options(${SCENED_CODE_OPTIONS} -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wvla
                    -Wformat=2 -Wundef
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(SCENED_WERROR)
    add_compile_options(-Werror)
endif()

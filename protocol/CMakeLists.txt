file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(scened_protocol STATIC ${sources})
target_link_libraries(scened_protocol PUBLIC PkgConfig::cjson PkgConfig::crypto
                                             ${UNISTRING_LIBRARY} m)

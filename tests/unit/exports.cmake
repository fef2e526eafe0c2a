# Checks that LIBRARY exports the functions that its HEADERS in FOLDER declare, and nothing else.
set(declared)
foreach(header ${HEADERS})
    file(READ ${FOLDER}/${header}.h text)
    string(REGEX MATCHALL "\nSCENED_API[^(]+" declarations "${text}")
    list(TRANSFORM declarations REPLACE ".*[^a-z0-9_]" "")
    list(APPEND declared ${declarations})
endforeach()

execute_process(COMMAND ${NM} --dynamic --defined-only ${LIBRARY} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^ \n]+\n" exported "${symbols}")
list(TRANSFORM exported STRIP)

set(missing ${declared})
list(REMOVE_ITEM missing ${exported})
list(FILTER declared INCLUDE REGEX "^scened_")
list(REMOVE_ITEM exported ${declared})
if(missing OR exported OR NOT declared)
    message(FATAL_ERROR "${LIBRARY} lacks [${missing}] and should not export [${exported}]")
endif()
